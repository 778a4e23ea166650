//! Signing in by a one-time link, and signing out.

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, header::SET_COOKIE},
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use secrecy::ExposeSecret;
use serde::de::IgnoredAny;
use toolgate_events::{control::TokenKind, now};

use super::{Notice, Page, Posted, Session, render, session::cookie};
use crate::{
    commands::{Command, Precondition},
    gateway::Gateway,
};

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/login/{link}", get(offer).post(sign_in)).route("/logout", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Offer {
    member: String,
}

/// Changes nothing, so that a link scanner does not use the link up.
async fn offer(State(gateway): State<Arc<Gateway>>, Path(link): Path<String>) -> Page {
    let holder = Session::of(&gateway, &link, TokenKind::SignIn).ok_or_else(spent)?;
    render(Offer { member: holder.name().await? })
}

/// There is no session yet to bind a CSRF token to. The check of `Origin` keeps other sites' forms out.
async fn sign_in(State(gateway): State<Arc<Gateway>>, Path(link): Path<String>) -> Page {
    let holder = Session::of(&gateway, &link, TokenKind::SignIn).ok_or_else(spent)?;
    let command = Command::new(gateway.log.clone(), None, Precondition::default());
    let pass = command.redeem_sign_in_link(holder.actor, &link).await?;
    let cookie = cookie(&gateway, pass.secret.expose_secret(), (pass.expires_at - now()).num_seconds());
    Ok(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

async fn sign_out(Posted(session, _): Posted<IgnoredAny>) -> Page {
    session.command().revoke_token(session.actor.token).await?;
    let notice = Notice::new("Signed out", "Your agents and your connected accounts go on working.");
    Ok(([(SET_COOKIE, cookie(&session.gateway, "", 0))], notice).into_response())
}

fn spent() -> Notice {
    let how = "It has expired, or was used already. Run “toolgate login”, or ask an admin for a new one.";
    Notice::new("This link no longer works", how).with_status(StatusCode::GONE)
}
