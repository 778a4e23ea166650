//! Rules on calls: what a call must satisfy beyond its permit.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MemberId, RuleName, SecretId, ServerName, TokenId, ToolName};

/// The longest that an approval can last, from the call that asks for it.
pub const MAX_APPROVAL_SECONDS: u32 = 24 * 60 * 60;

/// Adds a rule, or replaces the one of this name. It ends with the server or the member that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleSet {
    pub rule: RuleName,
    /// The rule applies to the calls that match all of `server`, `tool`, `member` and `token` that are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<ToolName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<TokenId>,
    pub demand: Demand,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleRemoved {
    pub rule: RuleName,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Demand {
    RateLimit(RateLimit),
    /// The vault entry with a CEL condition and its message.
    Arguments(SecretId),
    Approval(ApprovalTerms),
}

/// At most `calls` in any span of `seconds`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub calls: u32,
    pub seconds: u32,
    pub per: Per,
}

/// What has a count of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Member,
    Token,
    Server,
    Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalTerms {
    /// Only an admin who is not the caller may approve. Otherwise the caller's member may too.
    pub second_person: bool,
    /// How long the approval can be given and used, from the call that asks for it.
    pub seconds: u32,
}

impl Default for ApprovalTerms {
    fn default() -> Self {
        Self { second_person: false, seconds: 60 * 60 }
    }
}
