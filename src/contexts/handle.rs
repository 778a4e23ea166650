//! The short name by which a client without a session refers to its conversation.

use serde::{Serialize, Serializer};
use toolgate_events::{Actor, ContextId, Digest};

/// `c` and nine digits, which cost a model few tokens.
/// It is no secret, since under another token it names another context.
#[derive(Clone, Copy)]
pub struct Handle(u32);

impl Handle {
    pub fn generate() -> Self {
        Self(uuid::Uuid::new_v4().as_fields().0 % 1_000_000_000)
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.trim().strip_prefix('c')?.parse().ok().map(Self)
    }

    /// Derived, so that handles need no record of their own.
    pub fn context(self, actor: Actor) -> ContextId {
        let Digest(hash) = Digest::of([&actor.token.0.as_bytes()[..], &self.0.to_be_bytes()].concat());
        ContextId(uuid::Builder::from_custom_bytes(std::array::from_fn(|index| hash[index])).into_uuid())
    }
}

impl Serialize for Handle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("c{:09}", self.0))
    }
}
