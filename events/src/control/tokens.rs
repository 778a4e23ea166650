//! Tokens, known to the log only by a keyed hash.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ModelGrant;
use crate::{Digest, MemberId, ProjectName, SecretId, Timestamp, TokenId};

/// The one door that a token opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TokenKind {
    Mcp,
    Api,
    Model,
    /// A browser's session, which travels in a cookie.
    Browser,
    /// A link that is exchanged, once, for a browser's session.
    SignIn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TokenIssued {
    pub token: TokenId,
    pub kind: TokenKind,
    /// Keyed, so that a reader of the log cannot test guesses against it.
    pub hash: Digest,
    pub member: MemberId,
    /// The token's name, in the vault.
    pub label: SecretId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// Present for a model key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<ModelGrant>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenRevoked {
    pub token: TokenId,
}
