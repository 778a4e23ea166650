//! Members, their permissions, and the projects that they belong to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MemberId, ProjectName, SecretId};

/// A default set of permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Member,
    Auditor,
    Admin,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display,
)]
pub enum Permission {
    #[serde(rename = "mcp:use")]
    #[strum(to_string = "mcp:use")]
    McpUse,
    #[serde(rename = "model:use")]
    #[strum(to_string = "model:use")]
    ModelUse,
    #[serde(rename = "activity:all")]
    #[strum(to_string = "activity:all")]
    ActivityAll,
    #[serde(rename = "audit:read")]
    #[strum(to_string = "audit:read")]
    AuditRead,
    #[serde(rename = "admin")]
    #[strum(to_string = "admin")]
    Admin,
}

impl Role {
    pub fn permissions(self) -> BTreeSet<Permission> {
        use Permission::*;
        match self {
            Self::Member => [McpUse, ModelUse].into(),
            Self::Auditor => [McpUse, ModelUse, ActivityAll, AuditRead].into(),
            Self::Admin => [McpUse, ModelUse, ActivityAll, AuditRead, Admin].into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemberConfig {
    /// The member's name and email address, in the vault.
    pub profile: SecretId,
    pub role: Role,
    /// Spelled out, so that a replay does not depend on what a role means in a later release.
    pub permissions: BTreeSet<Permission>,
    pub disabled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberAdded {
    pub member: MemberId,
    pub config: MemberConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberUpdated {
    pub member: MemberId,
    pub config: MemberConfig,
}

/// Also revokes the member's tokens, and ends their accounts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberRemoved {
    pub member: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectCreated {
    pub project: ProjectName,
}

/// Also ends its memberships, takes it off every server and revokes its tokens.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectDeleted {
    pub project: ProjectName,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectJoined {
    pub project: ProjectName,
    pub member: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectLeft {
    pub project: ProjectName,
    pub member: MemberId,
}
