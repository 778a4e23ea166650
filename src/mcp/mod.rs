//! The MCP front end. It reads projections and emits events.

mod endpoint;
mod helpers;
mod jsonrpc;
mod protocol;
mod transport;

use std::sync::Arc;

use axum::{Router, routing::post};

use crate::gateway::Gateway;

pub fn router() -> Router<Arc<Gateway>> {
    Router::new().route("/mcp", post(endpoint::post).delete(endpoint::delete).get(endpoint::get))
}
