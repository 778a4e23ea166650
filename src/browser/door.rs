//! What every way of signing in shares: the form that a stranger sees, and going on from it.

use axum::{
    http::{StatusCode, header::SET_COOKIE},
    response::{IntoResponse, Redirect, Response},
};
use secrecy::ExposeSecret;
use serde::Deserialize;
use toolgate_events::now;
use url::form_urlencoded::byte_serialize;

use super::{Notice, cookie::Cookie};
use crate::{commands::Pass, gateway::Gateway};

/// The sign-in form.
pub struct Door {
    pub next: String,
    /// Where single sign-on begins, if there is a provider.
    pub sso: Option<String>,
}

/// The page to go on to.
#[derive(Deserialize)]
pub(super) struct Onward {
    #[serde(default)]
    pub next: String,
}

pub fn sign_in_first(gateway: &Gateway, next: &str) -> Notice {
    closed(gateway, next, "Sign in first", "")
}

pub(super) fn closed(gateway: &Gateway, next: &str, title: &str, text: &str) -> Notice {
    let sso = gateway.settings.sso.oidc_issuer.as_ref().map(|_| {
        format!("{}/sso?next={}", gateway.public_url, byte_serialize(next.as_bytes()).collect::<String>())
    });
    Notice::new(title, text).with_status(StatusCode::UNAUTHORIZED).with_door(Door { next: next.into(), sso })
}

/// Gives the browser its session. `next` comes from the browser, and counts only if it is a path on this site.
pub(super) fn enter(gateway: &Gateway, pass: &Pass, next: &str) -> Response {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let next = if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" };
    let seconds = (pass.expires_at - now()).num_seconds();
    let cookie = Cookie::SESSION.set(gateway, pass.secret.expose_secret(), seconds);
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
