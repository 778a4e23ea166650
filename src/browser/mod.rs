//! What a person's browser is served: the session, and the rules that hold for every page.

mod cookie;
mod door;
mod page;
mod password_pages;
mod passwords;
mod session;
mod sign_in;
mod sso;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
pub use door::sign_in_first;
pub use page::{Notice, Page, render};
pub use passwords::Passwords;
pub use session::{FORMS, Posted, Session, same_secret};
pub use sign_in::first_link;
pub use sso::{Sso, SsoSettings};

use crate::{accounts, apps, console, gateway::Gateway, http::Problem, rules::approvals};

pub const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
/// A page may set any of them itself.
const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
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
        .merge(password_pages::routes())
        .merge(sso::routes())
        .merge(apps::routes())
        .merge(accounts::pages::routes())
        .merge(approvals::page::routes())
        .merge(console::routes(gateway))
        .route("/style.css", file("text/css", include_str!("style.css")))
        .route("/console.js", file("text/javascript", include_str!("console.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route_layer(middleware::from_fn_with_state(gateway.clone(), serve))
}

/// A page's command runs to its end even if the browser goes away.
async fn serve(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let is_from_script = request.headers().contains_key("toolgate-script");
    let mut response = match gateway.log.fleet().check() {
        Ok(()) => gateway.work.to_the_end(next.run(request)).await,
        Err(error) => Problem::from(error).into_response(),
    };
    // A script cannot read where a redirect leads, and ours must take the browser there.
    if is_from_script && response.status() == StatusCode::SEE_OTHER {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    guarded(response)
}

/// For a path that nothing serves: a page for a browser, and a problem for any other client.
pub async fn not_found(headers: HeaderMap) -> Response {
    if headers.get(header::ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html")) {
        guarded(Notice::from(Problem::not_found("page")).into_response())
    } else {
        Problem::not_found("route").into_response()
    }
}

fn guarded(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
