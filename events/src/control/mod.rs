//! The control stream: every change to who may call what.

mod accounts;
mod members;
mod models;
mod rules;
mod scope;
mod servers;
mod sign_in;
mod tokens;

pub use accounts::*;
pub use members::*;
pub use models::*;
pub use rules::*;
pub use scope::{Scope, ScopeSchema};
use serde::{Deserialize, Serialize};
pub use servers::*;
pub use sign_in::*;
pub use tokens::*;
use utoipa::ToSchema;

use crate::payload::payload;

payload! {
    /// An event's sequence in this stream is a revision.
    ControlEvent in Control {
        "project.created" => ProjectCreated,
        "project.deleted" => ProjectDeleted,
        "project.joined" => ProjectJoined,
        "project.left" => ProjectLeft,
        "member.added" => MemberAdded,
        "member.updated" => MemberUpdated,
        "member.removed" => MemberRemoved,
        "member.mapped" => MemberMapped,
        "password.set" => PasswordSet,
        "token.issued" => TokenIssued,
        "token.refreshed" => TokenRefreshed,
        "token.revoked" => TokenRevoked,
        "server.added" => ServerAdded,
        "server.updated" => ServerUpdated,
        "server.removed" => ServerRemoved,
        "server.registered" => ServerRegistered,
        "account.connecting" => AccountConnecting,
        "account.connected" => AccountConnected,
        "account.refreshed" => AccountRefreshed,
        "account.listed" => AccountListed,
        "account.lapsed" => AccountLapsed,
        "account.disconnected" => AccountDisconnected,
        "definitions.stored" => DefinitionsStored,
        "definitions.accepted" => DefinitionsAccepted,
        "catalog.listed" => CatalogListed,
        "rule.set" => RuleSet,
        "rule.removed" => RuleRemoved,
        "provider.added" => ProviderAdded,
        "provider.updated" => ProviderUpdated,
        "provider.removed" => ProviderRemoved,
        "retention.set" => RetentionSet,
    }
}

/// How long activity and session events are kept until a `retention.set` says otherwise.
pub const DEFAULT_RETENTION_DAYS: u32 = 90;

/// Recorded so that an auditor can tell expiry from deletion.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RetentionSet {
    pub days: u32,
}
