//! The sessions stream: conversations, and the actions that their searches selected.
//!
//! Each event carries its own expiry and stands without earlier ones, so start-up replays only the recent past.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ContextId, Digest, Revision, ServerName, Timestamp, ToolName, payload::payload};

payload! {
    /// A context belongs to the token of the actor who opened it.
    SessionEvent in Sessions {
        "context.opened" => ContextOpened,
        "context.renewed" => ContextRenewed,
        "context.closed" => ContextClosed,
        "actions.selected" => ActionsSelected,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ContextOpened {
    pub context: ContextId,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// A context was used past half of its life.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ContextRenewed {
    pub context: ContextId,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ContextClosed {
    pub context: ContextId,
}

/// A search showed these actions, or one of them was used past half of its selection's life.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActionsSelected {
    pub context: ContextId,
    pub revision: Revision,
    pub actions: Vec<SelectedAction>,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SelectedAction {
    pub server: ServerName,
    pub tool: ToolName,
    pub definition: Digest,
}
