//! Closes the calls that would otherwise look open for ever: a dead node's, and those whose start was stored late.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use toolgate_events::NodeId;

use super::Timeline;

/// A dead node's `started` event can arrive after it was found dead, so the search is repeated.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

impl Timeline {
    pub(super) async fn keep_closing_for_dead_nodes(self: Arc<Self>) {
        let fleet = self.log.fleet();
        let this = &*self;
        let sweep = move || async move {
            let mut nodes = fleet.nodes();
            loop {
                if let Err(error) = this.close_for_dead_nodes().await {
                    tracing::debug!("closing the calls of dead nodes is put off: {error:#}");
                }
                drop(timeout(SWEEP_INTERVAL, nodes.changed()).await);
            }
        };
        fleet.on_duty(sweep).await
    }

    /// Every node does this for itself, as only it knows that it never sent such a call.
    pub(super) async fn keep_closing_own(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            if self.log.has_doubts()
                && let Ok(store) = self.current().await
                && let Ok(running) = store.senders().await
            {
                running.into_iter().for_each(|(call, _)| self.log.repeat_outcome(call));
            }
        }
    }

    async fn close_for_dead_nodes(&self) -> anyhow::Result<()> {
        let nodes: BTreeSet<Option<NodeId>> =
            self.current().await?.senders().await?.into_iter().map(|(_, node)| node).collect();
        // A call that names no node began on a private server, from which the log was restored.
        let mut dead = BTreeSet::new();
        for node in nodes {
            if !matches!(node, Some(node) if self.log.fleet().is_live(node).await?) {
                dead.insert(node);
            }
        }
        if !dead.is_empty() {
            // Read again, since a node stores its last outcomes just before it leaves.
            self.current()
                .await?
                .senders()
                .await?
                .into_iter()
                .filter(|(_, node)| dead.contains(node))
                .for_each(|(call, _)| self.abandon(call));
        }
        Ok(())
    }
}
