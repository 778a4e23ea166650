//! The OAuth authorization server, by which an MCP client connects with only the gateway's URL.
//!
//! Client ids, codes, and access and refresh tokens are sealed, so the log holds only grants and their refreshes.

mod client;
mod consent;
mod error;
mod metadata;
mod redirect;
mod tokens;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};
pub use metadata::challenge;
pub use tokens::{ACCESS_TOKEN, refresh_throttle};

use crate::gateway::Gateway;

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route(metadata::RESOURCE_DOCUMENT, get(metadata::resource))
        .route(&format!("{}/{{*endpoint}}", metadata::RESOURCE_DOCUMENT), get(metadata::resource))
        .route("/.well-known/oauth-authorization-server", get(metadata::server))
        .route("/oauth/register", post(client::register))
        .route("/oauth/authorize", get(consent::ask).post(consent::answer))
        .route("/oauth/token", post(tokens::grant))
        .route("/oauth/revoke", post(tokens::revoke))
}
