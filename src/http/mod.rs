//! What every HTTP interface shares: the listener, its guards, tokens, bodies and errors.

pub mod auth;
pub mod body;
mod connections;
mod correlation;
mod guard;
mod health;
mod listener;
mod problem;
pub mod sealed;
mod throttle;
mod turn;

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::Request,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
pub use correlation::{correlation_header, correlation_id};
pub use listener::{Expendable, Listener, MAX_CONNECTIONS};
pub use problem::Problem;
pub use throttle::Throttle;
use tower::{Service, ServiceExt, service_fn};

use crate::{api, browser, gateway::Gateway, mcp, models};

/// The MCP endpoints are tried first and by hand, since the router's layers are a cost on every call.
pub fn service(
    gateway: Arc<Gateway>,
) -> impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone {
    let parts = Arc::new((mcp::Endpoints::new(&gateway), router(gateway.clone()), gateway));
    service_fn(move |request: Request| {
        let parts = parts.clone();
        async move {
            let (endpoints, router, gateway) = &*parts;
            let Some(offer) = mcp::Offer::at(request.uri().path()) else {
                return Box::pin(router.clone().oneshot(request)).await;
            };
            if let Err(foreign) = guard::check(gateway, request.headers()) {
                return Ok(foreign.into_response());
            }
            // Boxed, so that a connection does not keep the room for it.
            let answering = Box::pin(endpoints.begin(offer, request)).await;
            Ok(answering.unwrap_or_else(mcp::transport::at_once).await)
        }
    })
}

fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .merge(api::router(&gateway))
        .merge(browser::router(&gateway))
        .merge(models::router())
        .layer(middleware::map_request_with_state(gateway.clone(), guard::refuse_foreign))
        // Probes come after the guard, since load balancers send whatever Host they like.
        .route("/healthz", get(health::alive))
        .route("/metrics", get(api::metrics))
        .route("/readyz", get(health::ready))
        .fallback(browser::not_found)
        .method_not_allowed_fallback(async || Problem::method_not_allowed())
        .with_state(gateway)
}
