//! How members prove who they are: a password, or single sign-on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MemberConfig;
use crate::{Digest, MemberId, ProjectName, SecretId};

/// Also revokes the member's sign-in links, and every browser session of theirs but the actor's.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PasswordSet {
    pub member: MemberId,
    /// Its Argon2 hash, in the vault.
    pub password: SecretId,
}

/// A person at an OpenID provider. Both parts are keyed hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SsoIdentity {
    pub issuer: Digest,
    pub subject: Digest,
}

/// A member as single sign-on left them. It adds them if they are new, and ends their password.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberMapped {
    pub member: MemberId,
    pub identity: SsoIdentity,
    pub config: MemberConfig,
    /// All that they are in from now on.
    pub projects: BTreeSet<ProjectName>,
}
