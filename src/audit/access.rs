//! Who can call what under given rules, and why.

use std::collections::HashMap;

use serde::Serialize;
use toolgate_events::{
    Digest, MemberId, ProjectName, Revision, Timestamp, TokenId, activity::Denial, control::Scope,
};
use toolgate_projections::{Caller, ControlView, Permit, authorize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub struct Access {
    pub items: Vec<Grant>,
    /// Why not, if both a member and an action were asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<Denial>,
    /// The rules that the answer comes from.
    #[schema(value_type = u64)]
    pub revision: Revision,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Grant {
    pub member: MemberId,
    pub action: String,
    pub reason: String,
    /// The project that gives access. Null if the server is open to the whole organization.
    pub project: Option<ProjectName>,
    pub definition: Digest,
    /// The member's tokens with which the call passes.
    pub tokens: Vec<TokenId>,
}

/// What passes under `view` at time `at`, for one member or all, and for one action or all.
pub fn access(view: &ControlView, at: Timestamp, member: Option<MemberId>, action: Option<&str>) -> Access {
    let mut tokens = HashMap::<MemberId, Vec<TokenId>>::new();
    for token in view.tokens.values().filter(|token| !token.revoked) {
        tokens.entry(token.issued.member).or_default().push(token.issued.token);
    }
    let mut access = Access { items: Vec::new(), denied: None, revision: view.revision };
    for asked in view.members.values().filter(|asked| member.is_none_or(|member| member == asked.id)) {
        let caller = Caller { member: asked, project: None };
        let held = tokens.get(&asked.id).map_or(&[][..], Vec::as_slice);
        let grant = |permit: Permit| {
            let action = permit.action();
            Grant {
                member: asked.id,
                reason: reason(permit),
                project: permit.project().cloned(),
                definition: permit.definition().digest,
                tokens: held
                    .iter()
                    .copied()
                    .filter(|&token| authorize(view, token, &action, at).is_ok())
                    .collect(),
                action,
            }
        };
        match action.map(|action| caller.permit(view, action)) {
            None => access.items.extend(caller.reaches(view).flat_map(|reach| reach.permits()).map(grant)),
            Some(Ok(permit)) => access.items.push(grant(permit)),
            Some(Err(_)) if asked.config.disabled => access.denied = member.and(Some(Denial::MemberDisabled)),
            Some(Err(denial)) => access.denied = member.and(Some(denial)),
        }
    }
    access
}

fn reason(permit: Permit) -> String {
    let open_to = permit.project().map_or("the organization".into(), |project| format!("project {project}"));
    let allows = if permit.server().config.allow == Scope::All { "all of its tools" } else { "this tool" };
    format!("{} is open to {open_to} and allows {allows}", permit.server().name)
}
