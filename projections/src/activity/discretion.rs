//! A member who sees only their own calls must not learn from a refusal whether a guessed name exists.

use toolgate_events::activity::Denial::{self, *};

use super::{ActivityItem, Kind, Status, Visibility, batch::State, segment::Column};

const REFUSALS_OF_ACCESS: [Denial; 12] = [
    TokenRevoked,
    TokenExpired,
    WrongTokenKind,
    MemberDisabled,
    PermissionMissing,
    UnknownAction,
    NoProjectAccess,
    AccountMissing,
    ActionNotAllowed,
    DefinitionHeld,
    UnknownModel,
    ModelNotAllowed,
];

/// The values of [`Column::Withheld`]: how much of a call's target is kept from its own member.
const NOTHING: i64 = 0;
const TOOL_NAME: i64 = 1;
const WHOLE_NAME: i64 = 2;

/// Whether the caller was refused before they were found to have a right to what they named.
pub fn is_refusal_of_access(reason: Denial) -> bool {
    REFUSALS_OF_ACCESS.contains(&reason)
}

fn refusal_of_access(call: &ActivityItem) -> Option<Denial> {
    let reason = call.reason.as_deref().filter(|_| call.status == Status::Denied)?;
    REFUSALS_OF_ACCESS.into_iter().find(|denial| <&str>::from(denial) == reason)
}

pub(super) fn withheld(state: State) -> i64 {
    match state {
        State::Denied(AccountMissing) => TOOL_NAME,
        State::Denied(reason) if is_refusal_of_access(reason) => WHOLE_NAME,
        _ => NOTHING,
    }
}

impl Visibility {
    pub fn conceals(&self, call: &ActivityItem) -> bool {
        !self.knows_catalog && refusal_of_access(call).is_some()
    }

    /// The call as this viewer is shown it: what is forbidden looks like what does not exist.
    pub(super) fn shown(&self, call: ActivityItem) -> ActivityItem {
        let Some(reason) = refusal_of_access(&call).filter(|_| !self.knows_catalog) else { return call };
        let told = match reason {
            NoProjectAccess | ActionNotAllowed | DefinitionHeld if call.kind != Kind::Model => UnknownAction,
            ModelNotAllowed => UnknownModel,
            other => other,
        };
        let (server, reason) =
            (call.server.filter(|_| told == AccountMissing), Some(<&str>::from(told).into()));
        ActivityItem { server, action: None, provider: None, model: None, reason, ..call }
    }

    /// Where more than this is withheld, the viewer may neither filter nor count by a call's name in `column`.
    pub(super) fn most_withheld(&self, column: Column) -> Option<i64> {
        match column {
            _ if self.knows_catalog => None,
            Column::Server => Some(TOOL_NAME),
            Column::Action | Column::Model => Some(NOTHING),
            _ => None,
        }
    }
}
