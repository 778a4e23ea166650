//! A rule as an admin writes and reads it.

use serde::{Deserialize, Serialize};
use toolgate_events::{
    MemberId, ServerName, TokenId, ToolName,
    control::{ApprovalTerms, Demand, RateLimit, RuleSet},
};
use toolgate_projections::control::Rule;
use utoipa::ToSchema;

use crate::log::{LogError, Vault};

/// It applies to the calls that match all of `server`, `tool`, `member` and `token` that are given,
/// and takes exactly one of `rate_limit`, `arguments` and `approval`.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub server: Option<ServerName>,
    /// The upstream's own name for a tool of `server`.
    pub tool: Option<ToolName>,
    pub member: Option<MemberId>,
    pub token: Option<TokenId>,
    pub rate_limit: Option<RateLimit>,
    pub arguments: Option<Condition>,
    pub approval: Option<ApprovalTerms>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// CEL over `args`, which must give `true`.
    pub condition: String,
    /// What a refused agent is told.
    pub message: Option<String>,
}

impl RuleSpec {
    pub async fn of(rule: &Rule, vault: &Vault) -> Result<Self, LogError> {
        let RuleSet { server, tool, member, token, demand, .. } = rule.set.clone();
        let mut spec =
            Self { server, tool, member, token, rate_limit: None, arguments: None, approval: None };
        match demand {
            Demand::RateLimit(limit) => spec.rate_limit = Some(limit),
            Demand::Arguments(id) => spec.arguments = vault.get(id).await?,
            Demand::Approval(terms) => spec.approval = Some(terms),
        }
        Ok(spec)
    }
}
