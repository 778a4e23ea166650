//! Upstream servers, what they offer, and what an admin allows of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Scope, ScopeSchema};
use crate::{Digest, ProjectName, SecretId, ServerName, ToolName};

/// Whose credential a call carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuthKind {
    None,
    Shared,
    /// Each member's own.
    Personal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServerConfig {
    /// Scheme, host and port, or `stdio` for a command. The rest of a URL can hold a secret.
    pub origin: String,
    pub auth: AuthKind,
    /// The URL and credentials, in the vault. A new id is a new connection.
    pub connection: SecretId,
    /// The admin's description, in the vault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<SecretId>,
    #[schema(value_type = ScopeSchema)]
    pub projects: Scope<ProjectName>,
    /// A name in a list is pinned to the first definition that is listed for it while it is there.
    #[schema(value_type = ScopeSchema)]
    pub allow: Scope<ToolName>,
    /// Whether those who reach the server may read its resources.
    #[serde(default)]
    pub resources: bool,
    /// Whether those who reach the server may read its prompts.
    #[serde(default)]
    pub prompts: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerAdded {
    pub server: ServerName,
    pub config: ServerConfig,
}

/// A new connection drops the listings that the old one fetched. A new origin also ends members' accounts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerUpdated {
    pub server: ServerName,
    pub config: ServerConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerRemoved {
    pub server: ServerName,
}

/// MCP tool definitions as their server sent them, less white space. Each is known by the digest of its bytes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DefinitionsStored {
    #[schema(value_type = Vec<Object>)]
    pub definitions: Vec<Box<RawValue>>,
}

/// Makes a listing of stored definitions current.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CatalogListed {
    pub server: ServerName,
    pub definitions: BTreeSet<Digest>,
}

/// An admin moved the pins of these tools to these definitions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DefinitionsAccepted {
    pub server: ServerName,
    pub definitions: BTreeSet<Digest>,
}
