//! From a request's bearer token to who is calling.

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use toolgate_events::{Actor, TokenId, activity::Denial, control::TokenKind, now};
use toolgate_projections::{Caller, ControlView};

use super::{
    Problem,
    body::{Bodies, SMALL},
    sealed::unseal,
};
use crate::{apps::ACCESS_TOKEN, gateway::Gateway, log::Log};

/// Whose token the request carries. It may have been revoked since: [`admit`] says.
pub fn identify(log: &Log, view: &ControlView, headers: &HeaderMap) -> Result<Actor, Problem> {
    let token = bearer(headers)
        .ok_or_else(|| unauthorized("send a token in the header Authorization: Bearer TOKEN"))?;
    if token.starts_with(ACCESS_TOKEN) {
        let grant = unseal::<TokenId>(log, ACCESS_TOKEN, token).and_then(|id| view.tokens.get(&id));
        let why = "the access token has expired, or is not from this gateway";
        return grant.map(|grant| grant.actor()).ok_or_else(|| unauthorized(why));
    }
    let token = view.token_by_hash(&log.token_hash(token));
    token.map(|token| token.actor()).ok_or_else(|| match log.fleet().check() {
        Ok(()) => unauthorized("this gateway did not issue that token"),
        // Another node may have.
        Err(error) => error.into(),
    })
}

/// Reads no more than a small body for a token that will be turned away, so that one which was revoked cannot hold
/// the room for large ones. That much is read so that the refusal is recorded with what it asked for.
pub async fn read_body(
    gateway: &Gateway,
    actor: Actor,
    kind: TokenKind,
    body: Body,
) -> Result<Bytes, Problem> {
    static REFUSED: Bodies = Bodies::up_to(SMALL);
    let is_small = body.size_hint().upper().is_some_and(|size| size <= SMALL as u64);
    let is_welcome = is_small || admit(&gateway.view(), actor, kind).is_ok();
    if is_welcome { &gateway.bodies } else { &REFUSED }.read(body).await
}

/// The caller, if their token opens a door of this `kind` now.
pub fn admit(view: &ControlView, actor: Actor, kind: TokenKind) -> Result<Caller<'_>, Problem> {
    Caller::holding(view, actor.token, kind, now()).map_err(|denial| turn_away(denial, kind))
}

/// Why a token does not open a door of this `kind`.
pub fn turn_away(denial: Denial, kind: TokenKind) -> Problem {
    match denial {
        Denial::WrongTokenKind => {
            unauthorized(format_args!("this endpoint takes only a token of kind {kind}"))
        }
        Denial::TokenExpired => unauthorized("the token has expired"),
        Denial::MemberDisabled => unauthorized("the token's member is disabled"),
        _ => unauthorized("the token was revoked"),
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn unauthorized(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}
