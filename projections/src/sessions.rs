//! Open conversations and their selections.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use dashmap::DashMap;
use toolgate_events::{
    ContextId, Event, Revision, ServerName, SessionEvent, Timestamp, TokenId, ToolName,
    activity::Denial,
    sessions::{ContextOpened, ContextRenewed},
};

use crate::Permit;

/// Far longer than a renewal can be under way. A replay does not sweep, so it remembers every closing.
const CLOSING_REMEMBERED: Duration = Duration::from_mins(5);

/// Sharded, so that calls in different conversations share no lock.
#[derive(Debug, Default)]
pub struct SessionView {
    contexts: DashMap<ContextId, Context>,
    by_token: DashMap<TokenId, HashSet<ContextId>>,
    /// So that neither a late renewal nor a copy of an earlier event opens a context again.
    closed: DashMap<ContextId, Timestamp>,
}

/// One conversation: an MCP session, or whatever else a client uses to name one. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Context {
    pub id: ContextId,
    pub expires_at: Timestamp,
    token: TokenId,
    selections: imbl::OrdMap<(ServerName, ToolName), Selection>,
    /// Not in the log. It only decides which context gives way when a token has too many.
    last_used_ms: Arc<AtomicI64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub revision: Revision,
    pub expires_at: Timestamp,
}

impl SessionView {
    /// Later expiries and revisions win, so concurrent requests may apply their events in either order.
    pub fn apply(&self, event: &Event<SessionEvent>) {
        match &event.data {
            &SessionEvent::ContextOpened(ContextOpened { context: id, expires_at })
            | &SessionEvent::ContextRenewed(ContextRenewed { context: id, expires_at }) => {
                let Some(token) = event.actor.map(|actor| actor.token) else { return };
                self.by_token.entry(token).or_default().insert(id);
                let last_used_ms = Arc::new(event.time.timestamp_millis().into());
                let fresh = Context { id, expires_at, token, selections: Default::default(), last_used_ms };
                self.contexts
                    .entry(id)
                    .and_modify(|open| open.expires_at = open.expires_at.max(expires_at))
                    .or_insert(fresh);
                // Checked last, so that a concurrent closing is not missed.
                if self.closed.contains_key(&id) {
                    self.remove(id);
                }
            }
            SessionEvent::ContextClosed(closed) => {
                self.closed.insert(closed.context, event.time);
                self.remove(closed.context);
            }
            SessionEvent::ActionsSelected(selected) => {
                let Some(mut context) = self.contexts.get_mut(&selected.context) else { return };
                context.last_used_ms.fetch_max(event.time.timestamp_millis(), Relaxed);
                let selection = Selection { revision: selected.revision, expires_at: selected.expires_at };
                for action in &selected.actions {
                    let key = (action.server.clone(), action.tool.clone());
                    let held = context.selections.entry(key).or_insert(selection);
                    *held = selection.max(*held);
                }
            }
        }
    }

    /// The context, if it is open and belongs to `token`. Another token's looks like none at all.
    pub fn enter(&self, id: ContextId, token: TokenId, at: Timestamp) -> Option<Context> {
        let context =
            self.contexts.get(&id).filter(|context| context.token == token && at < context.expires_at)?;
        context.last_used_ms.store(at.timestamp_millis(), Relaxed);
        Some(context.clone())
    }

    /// The least recently used of the token's contexts, as many as it has beyond `limit`.
    pub fn excess(&self, token: TokenId, limit: usize) -> Vec<ContextId> {
        let mut ids: Vec<ContextId> = match self.by_token.get(&token) {
            Some(ids) if ids.len() > limit => ids.iter().copied().collect(),
            _ => return Vec::new(),
        };
        ids.sort_by_cached_key(|id| self.contexts.get(id).map(|context| context.last_used_ms.load(Relaxed)));
        ids.truncate(ids.len() - limit);
        ids
    }

    /// Frees the memory of contexts that have expired.
    pub fn sweep(&self, at: Timestamp) {
        self.closed.retain(|_, closed_at| at < *closed_at + CLOSING_REMEMBERED);
        let expired =
            self.contexts.iter().filter(|context| context.expires_at <= at).map(|context| context.id);
        expired.collect::<Vec<_>>().into_iter().for_each(|id| self.remove(id));
    }

    fn remove(&self, id: ContextId) {
        if let Some((_, context)) = self.contexts.remove(&id) {
            self.by_token.remove_if_mut(&context.token, |_, ids| ids.remove(&id) && ids.is_empty());
        }
    }
}

impl Context {
    /// The conversation's selection of a permitted action, if it still holds at time `at`.
    pub fn selection(&self, permit: Permit<'_>, at: Timestamp) -> Result<Selection, Denial> {
        let key = (permit.server().name.clone(), permit.definition().name.clone());
        match self.selections.get(&key) {
            None => Err(Denial::NotSelected),
            Some(selection) if selection.revision < permit.since() => Err(Denial::SelectionChanged),
            Some(selection) if selection.expires_at <= at => Err(Denial::SelectionExpired),
            Some(selection) => Ok(*selection),
        }
    }
}
