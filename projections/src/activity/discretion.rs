//! A member who sees only their own calls must not learn from a refusal whether a guessed name exists.

use toolgate_events::activity::Denial::{self, *};

use super::{ActivityItem, Kind, Status, Visibility, sql::Statement};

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

/// Bits beside a tally's kind: how much of its calls' target is withheld from their own member.
const WHOLE_NAME: u8 = 0x80;
const TOOL_NAME: u8 = 0x40;

/// Whether the caller was refused before they were found to have a right to what they named.
pub fn is_refusal_of_access(reason: Denial) -> bool {
    REFUSALS_OF_ACCESS.contains(&reason)
}

fn refusal_of_access(call: &ActivityItem) -> Option<Denial> {
    let reason = call.reason.as_deref().filter(|_| call.status == Status::Denied)?;
    REFUSALS_OF_ACCESS.into_iter().find(|denial| <&str>::from(denial) == reason)
}

/// The kind that a call is tallied under, which [`Visibility::read_tally`] takes apart.
pub(super) fn tallied_kind(call: &ActivityItem) -> u8 {
    let withheld = match refusal_of_access(call) {
        None => 0,
        Some(AccountMissing) => TOOL_NAME,
        Some(_) => WHOLE_NAME,
    };
    call.kind as u8 | withheld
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

    /// A tally's true kind, and as much of its target as this viewer may know.
    pub(super) fn read_tally<'a>(&self, kind: u8, target: &'a str) -> (u8, &'a str) {
        let target = match kind & (WHOLE_NAME | TOOL_NAME) {
            WHOLE_NAME if !self.knows_catalog => "",
            TOOL_NAME if !self.knows_catalog => target.split_once('.').map_or(target, |(server, _)| server),
            _ => target,
        };
        (kind & !(WHOLE_NAME | TOOL_NAME), target)
    }

    /// Keeps a filter by server or by action from matching a name that is withheld.
    pub(super) fn guard_filter(&self, sql: &mut Statement, by_server: bool, by_action: bool) {
        if !self.knows_catalog && (by_server || by_action) {
            let withheld =
                REFUSALS_OF_ACCESS.into_iter().filter(|reason| by_action || *reason != AccountMissing);
            sql.push(" AND (status <> 'denied' OR reason NOT IN (");
            sql.list(&Vec::from_iter(withheld), |sql, reason| _ = sql.bind("", <&str>::from(reason)))
                .push("))");
        }
    }
}
