//! Tells an open stream when what its caller sees changes, and ends it with the token or the session.

use std::{
    future::{pending, ready},
    hash::{DefaultHasher, Hash, Hasher},
};

use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use toolgate_events::{Actor, Revision, now};
use toolgate_projections::{ControlView, Reach};

use super::{
    conversation::Conversation,
    transport::{Change, Changes, Filter, RpcError, Service},
};
use crate::gateway::Gateway;

impl Conversation {
    pub(super) async fn watch(self, filter: &mut Filter) -> Result<Changes, RpcError> {
        let most = self.gateway.settings.limits.max_sessions_per_token;
        let share = self.gateway.subscribers.streams.take(self.actor.token, most).ok_or_else(|| {
            RpcError::internal(format_args!("a token may have {most} streams open at once; close one first"))
        })?;
        filter.tools_list_changed &= self.tools_can_change();
        let wants_tools = filter.tools_list_changed;
        let rules = self.gateway.log.control().changes();
        let shown = self.fingerprint(&self.gateway.view());
        let of_server = self.watch_server(filter).await?;
        let (contexts, actor) = (self.gateway.contexts.clone(), self.actor);
        let context = self.context.as_ref().map(|context| context.id);
        let session_end = async move {
            match context {
                Some(context) => contexts.ended(actor, context).await,
                None => pending().await,
            }
        };
        let changes =
            stream::unfold((self, rules, shown), move |(conversation, mut rules, shown)| async move {
                loop {
                    let view = conversation.gateway.view();
                    conversation.caller(&view)?;
                    let current = conversation.fingerprint(&view);
                    if current != shown {
                        return Some((Change::Tools, (conversation, rules, current)));
                    }
                    drop(view);
                    next_rules(&conversation.gateway, actor, &mut rules).await?;
                }
            });
        // The end of the tools' changes is the end of the caller's right to listen.
        let of_tools = changes.filter(move |_| ready(wants_tools)).map(Some).chain(stream::iter([None]));
        let all = stream::select(of_tools, of_server.map(Some)).scan(share, |_, change| ready(change));
        Ok(all.take_until(session_end).boxed())
    }

    /// Of the caller's own listing, so that a change which they cannot see tells them nothing.
    fn fingerprint(&self, view: &ControlView) -> u64 {
        let mut hasher = DefaultHasher::new();
        for permit in self.offered(view).flat_map(Reach::permits) {
            (&permit.server().name, permit.definition().digest).hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// Waits until the rules change or the actor's token expires. `None` once the token or the log has ended.
pub(super) async fn next_rules(
    gateway: &Gateway,
    actor: Actor,
    rules: &mut watch::Receiver<Revision>,
) -> Option<()> {
    let expiry = gateway.view().tokens.get(&actor.token)?.issued.expires_at;
    match expiry {
        Some(expiry) => {
            let left = (expiry - now()).to_std().ok()?;
            tokio::time::timeout(left, rules.changed()).await.unwrap_or(Ok(())).ok()
        }
        None => rules.changed().await.ok(),
    }
}
