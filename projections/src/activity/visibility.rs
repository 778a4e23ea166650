//! Which calls a member may see.

use chrono::TimeDelta;
use toolgate_events::{MemberId, ProjectName, Revision, Timestamp, control::Permission};

use crate::control::{ControlView, Member};

#[derive(Clone, Debug)]
pub struct Visibility {
    pub(super) calls: Calls,
    /// Older rows have expired, whether or not they are pruned yet.
    pub(super) retained_since: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) enum Calls {
    None,
    Own(MemberId),
    /// Also everyone's calls in these projects since each was created, and those that have no project.
    OwnAndIn(MemberId, Vec<(ProjectName, Revision)>),
    All,
}

impl Visibility {
    pub fn of(member: &Member, view: &ControlView, at: Timestamp) -> Self {
        let calls = if !member.has(Permission::McpUse) {
            Calls::None
        } else if !member.has(Permission::ActivityAll) {
            Calls::Own(member.id)
        } else if !member.has(Permission::Admin) {
            let created = |name: &ProjectName| Some((name.clone(), view.projects.get(name)?.created));
            Calls::OwnAndIn(member.id, member.projects.iter().filter_map(created).collect())
        } else {
            Calls::All
        };
        let retention = TimeDelta::days(view.retention_days.into());
        Self { calls, retained_since: at.checked_sub_signed(retention).unwrap_or(Timestamp::MIN_UTC) }
    }
}
