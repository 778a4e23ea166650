//! What every HTTP interface shares: the listener, its guards, tokens, bodies and errors.

pub mod auth;
pub mod body;
mod correlation;
mod guard;
mod health;
mod listener;
mod problem;
pub mod sealed;
mod throttle;

use std::sync::Arc;

use axum::{Router, http::StatusCode, middleware, routing::get};
pub use correlation::{correlation_header, correlation_id};
pub use listener::{Expendable, Listener};
pub use problem::Problem;
pub use throttle::Throttle;

use crate::{api, browser, gateway::Gateway, mcp, models};

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .merge(api::router(&gateway))
        .merge(mcp::router(&gateway))
        .merge(browser::router(&gateway))
        .merge(models::router())
        .layer(middleware::map_request_with_state(gateway.clone(), guard::refuse_foreign))
        // Probes come after the guard, since load balancers send whatever Host they like.
        .route("/healthz", get(health::alive))
        .route("/metrics", get(api::metrics))
        .route("/readyz", get(health::ready))
        .fallback(async || Problem::not_found("route"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this route does not take that method",
            )
        })
        .with_state(gateway)
}
