//! Dry runs: commands are decided as usual, but on a private copy of the rules and the vault.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use toolgate_events::{Actor, Event, Recorded, SecretId};
use toolgate_projections::ControlView;

use super::{CommandError, Committed, Decision};
use crate::log::{Log, LogError};

/// What the commands that were given it would have done. Each sees the effect of those before it.
#[derive(Clone)]
pub struct Rehearsal {
    log: Log,
    state: Arc<Mutex<State>>,
}

struct State {
    view: Arc<ControlView>,
    vault: HashMap<SecretId, Value>,
}

impl Rehearsal {
    pub fn new(log: Log) -> Self {
        let state = State { view: log.control().view(), vault: HashMap::new() };
        Self { log, state: Arc::new(state.into()) }
    }

    /// The rules that would result so far.
    pub fn view(&self) -> Arc<ControlView> {
        self.state.lock().view.clone()
    }

    /// A value that `view` refers to, whether it is in the vault or only would be.
    pub async fn value(&self, id: SecretId) -> Result<Option<Value>, LogError> {
        let drafted = self.state.lock().vault.get(&id).cloned();
        if drafted.is_some() { Ok(drafted) } else { self.log.vault().get(id).await }
    }

    pub(super) fn stage(&self, value: Value) -> SecretId {
        let id = SecretId::generate();
        self.state.lock().vault.insert(id, value);
        id
    }

    pub(super) fn commit(
        &self,
        actor: Option<Actor>,
        decide: impl Fn(&ControlView) -> Decision,
    ) -> Committed {
        let mut state = self.state.lock();
        if let Some(data) = decide(&state.view)? {
            let mut next = ControlView::clone(&state.view);
            let mut event = Event::new(actor, data);
            event.time = event.time.max(next.time);
            next.apply(&Recorded { sequence: next.revision + 1, event })
                .map_err(|error| CommandError::Invalid(error.to_string()))?;
            state.view = next.into();
        }
        Ok(state.view.clone())
    }
}
