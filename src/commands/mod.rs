//! Commands: each turns the current rules into one control event, or a refusal.

pub mod accounts;
pub mod apps;
pub mod bootstrap;
mod error;
pub mod members;
pub mod projects;
pub mod providers;
mod rehearsal;
pub mod retention;
pub mod rules;
pub mod servers;
mod sign_in;
pub mod sso;
pub mod tokens;

use std::sync::Arc;

pub use error::CommandError;
pub use rehearsal::Rehearsal;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use sign_in::Pass;
use toolgate_events::{Actor, ControlEvent, MemberId, Revision, SecretId, control::Permission, now};
use toolgate_projections::{Caller, ControlView};

use crate::log::{Log, LogError};

/// What a command decides: its event, or `None` if things are already as asked.
type Decision = Result<Option<ControlEvent>, CommandError>;
/// The rules just after a command.
pub type Committed = Result<Arc<ControlView>, CommandError>;

/// One change that someone asks for. It takes an admin, unless the command itself says otherwise.
pub struct Command {
    log: Log,
    /// `None` when the gateway acts by itself.
    actor: Option<Actor>,
    needs: Option<Permission>,
    precondition: Precondition,
    staged: Vec<SecretId>,
    /// Vault entries that `stage` gives again for an equal value.
    reusable: Vec<(SecretId, Value)>,
    rehearsal: Option<Rehearsal>,
}

/// The revision at which the caller last saw what they are changing, if they gave one.
#[derive(Clone, Copy, Default)]
pub struct Precondition(pub Option<Revision>);

impl Command {
    pub fn new(log: Log, actor: Option<Actor>, precondition: Precondition) -> Self {
        Self {
            log,
            actor,
            needs: Some(Permission::Admin),
            precondition,
            staged: Vec::new(),
            reusable: Vec::new(),
            rehearsal: None,
        }
    }

    /// Makes this a dry run: its event and its vault entries go to `rehearsal`, and nothing is stored.
    pub fn rehearsed(self, rehearsal: &Rehearsal) -> Self {
        Self { rehearsal: Some(rehearsal.clone()), ..self }
    }

    /// Lets members do this for themselves, if they have `permission`.
    fn permit_own(&mut self, owner: MemberId, permission: Option<Permission>) {
        if self.actor.is_some_and(|actor| actor.member == owner) {
            self.needs = permission;
        }
    }

    /// Puts a value in the vault for the event to refer to. It is erased again if the command is refused.
    async fn stage(&mut self, value: &(impl Serialize + Sync)) -> Result<SecretId, CommandError> {
        let value = serde_json::json!(value);
        if let Some((id, _)) = self.reusable.iter().find(|(_, stored)| *stored == value) {
            return Ok(*id);
        }
        if let Some(rehearsal) = &self.rehearsal {
            return Ok(rehearsal.stage(value));
        }
        let id = self.log.vault().put(&value).await?;
        self.staged.push(id);
        Ok(id)
    }

    /// A vault value that the rules referred to a moment ago.
    pub async fn recall<T: DeserializeOwned>(&self, id: SecretId) -> Result<T, CommandError> {
        self.log.vault().get(id).await?.ok_or(CommandError::Raced)
    }

    /// The actor's right is checked on the very view that is decided on, so a demotion cannot be outrun.
    async fn commit(self, decide: impl Fn(&ControlView) -> Decision + Send + Sync) -> Committed {
        let decide = |view: &ControlView| self.check_right(view).and_then(|()| decide(view));
        if let Some(rehearsal) = &self.rehearsal {
            return rehearsal.commit(self.actor, decide);
        }
        let outcome = self.log.control().commit(self.actor, decide).await;
        if outcome.as_ref().is_err_and(|error| {
            !matches!(error, CommandError::Log(LogError::Uncertain(_) | LogError::Fatal(_)))
        }) {
            for id in self.staged {
                if let Err(error) = self.log.vault().erase(id).await {
                    tracing::debug!(%error, "erasing a refused command's vault entry is put off");
                    self.log.control().erase_later(id).await;
                }
            }
        }
        outcome
    }

    fn check_right(&self, view: &ControlView) -> Result<(), CommandError> {
        let Some(actor) = self.actor else { return Ok(()) };
        let caller = Caller::in_person(view, actor.token, now()).ok_or(CommandError::Raced)?;
        match self.needs {
            Some(permission) if !caller.member.has(permission) => Err(CommandError::Forbidden(permission)),
            _ => Ok(()),
        }
    }

    /// The rules now, if the actor may go on: for the work that comes before deciding.
    fn preview(&self) -> Committed {
        let view = self.rehearsal.as_ref().map_or_else(|| self.log.control().view(), Rehearsal::view);
        self.check_right(&view).map(|()| view)
    }
}

impl Precondition {
    /// Holds if the thing has not changed since the revision given.
    fn check(self, view: &ControlView, last_change: Revision) -> Result<(), CommandError> {
        match self.0 {
            Some(seen) if !(last_change..=view.revision).contains(&seen) => {
                Err(CommandError::Stale(last_change))
            }
            _ => Ok(()),
        }
    }
}

/// Tells a field that is `null`, and so to be cleared, from one that is left out.
fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// Checks one line of text that a person typed.
fn check_line(field: &str, text: &str) -> Result<(), CommandError> {
    const MAX_CHARACTERS: usize = 256;
    if text.trim().is_empty() || text.chars().count() > MAX_CHARACTERS || text.contains(char::is_control) {
        return Err(CommandError::Invalid(format!(
            "{field}: expected one line of 1 to {MAX_CHARACTERS} characters"
        )));
    }
    Ok(())
}

fn invalid(why: &str) -> CommandError {
    CommandError::Invalid(why.into())
}
