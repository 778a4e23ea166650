//! The web console. Its pages call the API's commands and queries, as the member who is signed in.

mod frame;
mod playground;
mod services;

use std::sync::Arc;

use axum::Router;
pub use frame::Frame;

use crate::gateway::Gateway;

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().merge(services::routes()).merge(playground::routes())
}
