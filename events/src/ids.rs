//! Identifiers, one type for each thing identified.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// A position in the control stream. Zero is the empty log.
pub type Revision = u64;

/// One run of one gateway, among several on a log. It is short, since each started call carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident = $generate:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(transparent)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn generate() -> Self {
                Self(Uuid::$generate())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

ids! {
    /// One event.
    EventId = now_v7;
    /// A person or a service in the organization.
    MemberId = now_v7;
    /// A token. The id is public; the token itself is never stored.
    TokenId = now_v7;
    /// One call, as `X-Request-Id` and Activity show it.
    RequestId = now_v7;
    /// One conversation. It is bound to a token, and is no credential by itself.
    ContextId = new_v4;
    /// One call's request for approval.
    ApprovalId = now_v7;
    /// A value in the vault.
    SecretId = now_v7;
}
