//! Tells an open stream when its caller's tools change, and ends it with the token or the session.

use std::{
    future::pending,
    hash::{DefaultHasher, Hash, Hasher},
};

use futures_util::{StreamExt, stream};
use toolgate_events::now;
use toolgate_projections::{ControlView, Reach};

use super::{conversation::Conversation, transport::ToolChanges};

impl Conversation {
    pub(super) fn watch_tools(self) -> ToolChanges {
        let rules = self.gateway.log.control().changes();
        let shown = self.fingerprint(&self.gateway.view());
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
                        return Some(((), (conversation, rules, current)));
                    }
                    let expiry = view.tokens.get(&actor.token)?.issued.expires_at;
                    let left = expiry.map(|expiry| (expiry - now()).to_std().unwrap_or_default());
                    drop(view);
                    match left {
                        Some(left) => {
                            tokio::time::timeout(left, rules.changed()).await.unwrap_or(Ok(())).ok()?
                        }
                        None => rules.changed().await.ok()?,
                    }
                }
            });
        changes.take_until(session_end).boxed()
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
