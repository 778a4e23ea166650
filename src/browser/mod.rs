//! What a person's browser is served: the session, and the rules that hold for every page.

mod page;
mod session;
mod sign_in;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::Response,
    routing::get,
};
pub use page::{Notice, Page, render};
pub use session::{Posted, Session, same_secret};

use crate::{accounts, console, gateway::Gateway, rules::approvals};

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    // With `no-referrer`, a browser would send our own forms with `Origin: null`.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn router(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let file =
        |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .merge(sign_in::routes())
        .merge(accounts::pages::routes())
        .merge(approvals::page::routes())
        .merge(console::routes())
        .route("/style.css", file("text/css", include_str!("style.css")))
        .route("/console.js", file("text/javascript", include_str!("console.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route_layer(middleware::from_fn_with_state(gateway.clone(), serve))
}

/// A page's command runs to its end even if the browser goes away.
async fn serve(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let mut response = gateway.work.to_the_end(next.run(request)).await;
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
