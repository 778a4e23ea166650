//! Signing in by a one-time link, and signing out.

use std::{sync::Arc, time::Duration};

use askama::Template;
use axum::{
    Router,
    extract::{Path, Request, State},
    http::{StatusCode, header::SET_COOKIE},
    response::IntoResponse,
    routing::{get, post},
};
use serde::{Deserialize, de::IgnoredAny};
use toolgate_events::{
    Actor, MemberId,
    control::{Permission, TokenKind},
};
use toolgate_projections::ControlView;

use super::{Notice, Page, Posted, Session, cookie::Cookie, door, password_pages::check_permitted, render};
use crate::{
    commands::{Command, Precondition, members::Profile},
    gateway::Gateway,
    http::{
        Problem, body,
        sealed::{seal, unseal},
    },
};

const FIRST_LINK: &str = "tg_first_";
const FIRST_LINK_LIFETIME: Duration = Duration::from_hours(1);

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/login/{link}", get(offer).post(sign_in)).route("/logout", post(sign_out))
}

/// The first admin's link. It is stored nowhere, and works until any browser has signed in.
pub fn first_link(gateway: &Gateway) -> Option<String> {
    let admin = gateway.view().members.values().find(|member| member.has(Permission::Admin))?.id;
    let link = seal(&gateway.log, FIRST_LINK, &admin, Some(FIRST_LINK_LIFETIME));
    Some(format!("{}/login/{link}", gateway.public_url))
}

/// A link that still works.
struct Link {
    view: Arc<ControlView>,
    member: MemberId,
    /// The first admin's link is no token.
    token: Option<Actor>,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Offer {
    member: String,
    offers_password: bool,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    password: String,
}

/// Changes nothing, so that a link scanner does not use the link up.
async fn offer(State(gateway): State<Arc<Gateway>>, Path(link): Path<String>) -> Page {
    let link = Link::open(&gateway, &link).ok_or_else(spent)?;
    let profile: Profile = gateway.command().recall(link.view.members[&link.member].config.profile).await?;
    render(Offer { member: profile.name, offers_password: link.permits_password(&gateway).is_ok() })
}

/// There is no session yet to bind a CSRF token to. The check of `Origin` keeps other sites' forms out.
async fn sign_in(State(gateway): State<Arc<Gateway>>, Path(link): Path<String>, request: Request) -> Page {
    let Choice { password } = body::form(request).await?;
    let link = Link::open(&gateway, &link).ok_or_else(spent)?;
    // Before the link is used up, so that an unfit password can be corrected.
    let hash = if password.is_empty() {
        None
    } else {
        link.permits_password(&gateway)?;
        Some(gateway.passwords.hash(password).await?)
    };
    let pass = match link.token {
        Some(token) => gateway.command().redeem_sign_in_link(token).await?,
        None => gateway.command().open_session(link.member, None, is_unvisited).await?,
    };
    if let Some(hash) = hash {
        let command = Command::new(gateway.log.clone(), Some(pass.holder), Precondition::default());
        command.set_password(link.member, &hash, link.view.passwords.get(&link.member).copied()).await?;
    }
    Ok(door::enter(&gateway, &pass, "/"))
}

async fn sign_out(Posted(session, _): Posted<IgnoredAny>) -> Page {
    session.command().revoke_token(session.actor.token).await?;
    let text = "Your agents and your connected accounts go on working.";
    let notice = door::closed(&session.gateway, "/", "Signed out", text).with_status(StatusCode::OK);
    Ok(([(SET_COOKIE, Cookie::SESSION.set(&session.gateway, "", 0))], notice).into_response())
}

impl Link {
    fn open(gateway: &Arc<Gateway>, link: &str) -> Option<Self> {
        if let Some(Session { view, actor, .. }) = Session::of(gateway, link, TokenKind::SignIn) {
            return Some(Self { view, member: actor.member, token: Some(actor) });
        }
        let (view, member) = (gateway.view(), unseal::<MemberId>(&gateway.log, FIRST_LINK, link)?);
        (view.members.contains_key(&member) && is_unvisited(&view)).then_some(Self {
            view,
            member,
            token: None,
        })
    }

    fn permits_password(&self, gateway: &Gateway) -> Result<(), Problem> {
        let ceiling = self.token.and_then(|link| self.view.tokens[&link.token].issued.ceiling);
        check_permitted(gateway, &self.view, self.member, ceiling)
    }
}

fn is_unvisited(view: &ControlView) -> bool {
    view.tokens.values().all(|token| token.issued.kind != TokenKind::Browser)
}

fn spent() -> Notice {
    let how = "It has expired, or was used already. Run “toolgate login”, or ask an admin for a new one.";
    Notice::new("This link no longer works", how).with_status(StatusCode::GONE)
}
