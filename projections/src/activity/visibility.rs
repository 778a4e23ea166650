//! Which calls a member may see.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use toolgate_events::{MemberId, ProjectName, Revision, Timestamp, control::Permission};

use crate::control::{ControlView, Member};

#[derive(Clone, Debug)]
pub struct Visibility {
    pub(super) calls: Calls,
    /// Whether the member sees MCP calls, and whether model requests.
    pub(super) tools: bool,
    pub(super) models: bool,
    /// Whether the member is told the true reason and names of a refusal of access.
    pub(super) knows_catalog: bool,
    /// Older rows have expired, whether or not they are pruned yet.
    pub(super) retained_since: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) enum Calls {
    None,
    Own(MemberId),
    /// Also everyone's calls in these projects since each was created, and those that have no project.
    OwnAndIn(MemberId, BTreeMap<ProjectName, Revision>),
    All,
}

impl Visibility {
    pub fn of(member: &Member, view: &ControlView, at: Timestamp) -> Self {
        let (tools, models) = (member.has(Permission::McpUse), member.has(Permission::ModelUse));
        let calls = if !tools && !models {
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
        Self {
            calls,
            tools,
            models,
            knows_catalog: [Permission::ActivityAll, Permission::AuditRead, Permission::Admin]
                .into_iter()
                .any(|permission| member.has(permission)),
            retained_since: at.checked_sub_signed(retention).unwrap_or(Timestamp::MIN_UTC),
        }
    }
}
