//! The gateways that share a log: who is live, who does the background work, and whether this one may serve.

mod lease;
mod messages;
mod roster;

use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use toolgate_events::{NodeId, Revision};

use self::lease::Lease;
pub use self::messages::Inbox;
use super::{Control, LogError, error::Fault, keys::Keys, nats::Nats};

/// A cheap handle. With a private server the fleet is this node alone, always live and always on duty.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    node: NodeId,
    nats: Nats,
    /// For messages between nodes. The client drops a connection on a stranger's malformed header, so on a
    /// shared NATS no append uses this one. Sending on it too keeps a question behind its inbox's subscription.
    mail: Nats,
    keys: Arc<Keys>,
    fault: Fault,
    /// The live nodes, the longest-serving first.
    nodes: watch::Sender<Vec<NodeId>>,
    /// How many messages this node has sent.
    sent: Mutex<u64>,
    /// The sequence of a wiped roster, and how far back the control stream has been searched to rebuild it.
    search: parking_lot::Mutex<(u64, u64)>,
    /// Absent with a private server, where the data folder's lock keeps other gateways out.
    lease: Option<Lease>,
}

impl Fleet {
    /// On a shared NATS the node may serve only once [`Self::keep_lease`] has got it a lease.
    pub(super) async fn open(
        nats: Nats,
        mail: Nats,
        keys: Arc<Keys>,
        fault: Fault,
        is_shared: bool,
    ) -> Result<Self, LogError> {
        let node = NodeId(u32::from_le_bytes(super::random()));
        let (lease, nodes) =
            if is_shared { (Some(Lease::open(&nats).await?), Vec::new()) } else { (None, vec![node]) };
        let nodes = watch::Sender::new(nodes);
        let (sent, search) = (Mutex::new(0), parking_lot::Mutex::new((0, 0)));
        Ok(Self(Arc::new(Shared { node, nats, mail, keys, fault, nodes, sent, search, lease })))
    }

    /// This process. A restart makes a new node.
    pub fn node(&self) -> NodeId {
        self.0.node
    }

    /// What a `started` event says of its node. Alone, there is nothing to say.
    pub fn stamp(&self) -> Option<NodeId> {
        self.is_shared().then_some(self.0.node)
    }

    /// Whether other nodes can exist at all.
    pub fn is_shared(&self) -> bool {
        self.0.lease.is_some()
    }

    /// The live nodes as this one last heard of them, which can be half a second ago.
    pub fn nodes(&self) -> watch::Receiver<Vec<NodeId>> {
        self.0.nodes.subscribe()
    }

    /// False only if the node has left, or its lease has certainly lapsed. A paused node can come back.
    pub async fn is_live(&self, node: NodeId) -> Result<bool, LogError> {
        let is_known = || node == self.0.node || self.0.nodes.borrow().contains(&node);
        // It may have joined a moment ago.
        if let Some(lease) = self.0.lease.as_ref().filter(|_| !is_known()) {
            lease.renew(self, 0).await?;
        }
        Ok(is_known())
    }

    /// Holds on at most one node at a time.
    pub fn is_on_duty(&self) -> bool {
        self.check().is_ok() && self.0.nodes.borrow().first() == Some(&self.0.node)
    }

    /// Runs `duty` whenever this node is on duty, and drops it when that ends. Returns if the duty does.
    /// What a dropped or paused duty had sent may still arrive, so its writes must bear a second writer.
    pub async fn on_duty<T, F: Future<Output = T>>(&self, mut duty: impl FnMut() -> F) -> T {
        loop {
            self.until_duty_is(true).await;
            tokio::select! {
                biased;
                () = self.until_duty_is(false) => {}
                output = duty() => return output,
            }
        }
    }

    pub async fn until_duty_is(&self, wanted: bool) {
        let mut changes = self.nodes();
        while self.is_on_duty() != wanted {
            let lapse = async {
                match &self.0.lease {
                    Some(lease) if !wanted => lease.lapse().await,
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = lapse => {}
            }
        }
    }

    /// Whether this node may serve. It does no I/O.
    pub fn check(&self) -> Result<(), LogError> {
        self.0.fault.check()?;
        self.0.lease.as_ref().map_or(Ok(()), Lease::check)
    }

    /// Returns once no node can begin a call on rules older than `revision`.
    pub(super) async fn enforce(&self, revision: Revision) -> Result<(), LogError> {
        match &self.0.lease {
            Some(lease) => lease.enforce(self, revision).await,
            None => Ok(()),
        }
    }

    /// Never returns on a shared NATS.
    pub(super) async fn keep_lease(self, control: Control) {
        if let Some(lease) = &self.0.lease {
            lease.keep(&self, &control).await;
        }
    }

    /// Once [`Self::keep_lease`] has stopped. Nobody then waits for this node's lease to lapse.
    pub(super) async fn leave(&self) {
        if let Some(lease) = &self.0.lease {
            lease.give_up(self).await;
        }
    }

    /// Sends what is queued for other nodes, and ends the inboxes.
    pub(super) async fn close(&self) {
        if self.is_shared() {
            self.0.mail.close().await;
        }
    }
}
