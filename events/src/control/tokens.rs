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

impl TokenKind {
    pub fn is_for_browsers(self) -> bool {
        matches!(self, Self::Browser | Self::SignIn)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TokenIssued {
    pub token: TokenId,
    pub kind: TokenKind,
    /// Keyed, so that a reader of the log cannot test guesses against it.
    pub hash: Digest,
    pub member: MemberId,
    /// For the grant of an app that connected by OAuth: a keyed hash of its client id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<Digest>,
    /// For a link or a browser's session: the latest that a token issued through it may expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ceiling: Option<Timestamp>,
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

/// An app spent its refresh token, and was given the next.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenRefreshed {
    pub token: TokenId,
}
