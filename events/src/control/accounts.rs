//! Members' own accounts at personal servers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, MemberId, SecretId, ServerName};

/// A member used a connect link, and was sent to the provider. Their earlier links have ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountConnecting {
    pub server: ServerName,
    pub member: MemberId,
    /// What it takes to redeem the provider's answer, in the vault.
    pub flow: SecretId,
}

/// Replaces any earlier account of the member at this server, with its listing and its selections.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountConnected {
    pub server: ServerName,
    pub member: MemberId,
    pub credential: SecretId,
}

/// The same account has a new token. Its listing and its selections stay.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountRefreshed {
    pub server: ServerName,
    pub member: MemberId,
    pub credential: SecretId,
}

/// Makes a listing of stored definitions current for one account.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountListed {
    pub server: ServerName,
    pub member: MemberId,
    pub definitions: BTreeSet<Digest>,
}

/// The provider no longer takes the credential, so the account needs reconnecting.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountLapsed {
    pub server: ServerName,
    pub member: MemberId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountDisconnected {
    pub server: ServerName,
    pub member: MemberId,
}

/// The gateway has an OAuth client at the server's provider.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerRegistered {
    pub server: ServerName,
    /// The client and the issuer that it belongs to, in the vault.
    pub registration: SecretId,
}
