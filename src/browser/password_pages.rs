//! Signing in with a password, and changing one.

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    routing::get,
};
use serde::Deserialize;
use toolgate_events::{MemberId, SecretId, Timestamp};
use toolgate_projections::ControlView;

use super::{Notice, Page, Posted, Session, door, render, sso};
use crate::{
    commands::members::Profile,
    gateway::Gateway,
    http::{Problem, body},
};

pub fn routes() -> Router<Arc<Gateway>> {
    let form = async |State(gateway): State<Arc<Gateway>>| {
        door::closed(&gateway, "/", "Sign in", "").with_status(StatusCode::OK)
    };
    Router::new().route("/login", get(form).post(sign_in)).route("/password", get(offer).post(change))
}

#[derive(Deserialize)]
struct Attempt {
    login: String,
    password: String,
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
struct Change {
    #[serde(default)]
    current: String,
    password: String,
}

#[derive(Template)]
#[template(path = "password.html")]
struct Offer {
    member: String,
    csrf: String,
    has_one: bool,
}

/// There is no session yet to bind a CSRF token to. The check of `Origin` keeps other sites' forms out.
async fn sign_in(State(gateway): State<Arc<Gateway>>, request: Request) -> Page {
    let Attempt { login, password, next } = body::form(request).await?;
    let login = login.trim().to_lowercase();
    let guess = gateway.passwords.admit(&login).await?;
    let found = find(&gateway, &login).await?;
    let stored = stored(&gateway, found.map(|(_, id)| id)).await?;
    let (true, Some((member, id))) = (guess.proves_right(password, stored).await, found) else {
        return Err(door::closed(&gateway, &next, "Sign in", "That name and password do not match."));
    };
    let unchanged = |view: &ControlView| view.passwords.get(&member) == Some(&id);
    Ok(door::enter(&gateway, &gateway.command().open_session(member, None, unchanged).await?, &next))
}

/// The one member with a password who has this email address or name.
async fn find(gateway: &Gateway, login: &str) -> Result<Option<(MemberId, SecretId)>, Problem> {
    let (view, mut found) = (gateway.view(), Vec::new());
    for (id, password) in &view.passwords {
        let config = &view.members[id].config;
        let Profile { name, email } = gateway.log.vault().get(config.profile).await?.unwrap_or_default();
        if !config.disabled && email.iter().chain([&name]).any(|known| known.trim().to_lowercase() == login) {
            found.push((*id, *password));
        }
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

async fn stored(gateway: &Gateway, id: Option<SecretId>) -> Result<Option<String>, Problem> {
    let Some(id) = id else { return Ok(None) };
    Ok(gateway.log.vault().get(id).await?)
}

async fn offer(session: Session) -> Page {
    render(Offer {
        member: session.name().await?,
        csrf: session.csrf(),
        has_one: current(&session)?.is_some(),
    })
}

async fn change(Posted(session, change): Posted<Change>) -> Page {
    let (gateway, member, old) = (&session.gateway, session.actor.member, current(&session)?);
    if old.is_some() {
        // No login has capitals, so a stranger cannot use up these attempts.
        let guess = gateway.passwords.admit(&format!("Member {member}")).await?;
        if !guess.proves_right(change.current, stored(gateway, old).await?).await {
            let why = "that is not your present password; a sign-in link lets you choose a new one";
            return Err(Problem::new(StatusCode::FORBIDDEN, "wrong_password", why).into());
        }
    }
    let hash = gateway.passwords.hash(change.password).await?;
    session.command().set_password(member, &hash, old).await?;
    render(Notice::new("Your password is set", "You are signed out in every other browser."))
}

fn current(session: &Session) -> Result<Option<SecretId>, Problem> {
    let Session { gateway, view, actor } = session;
    check_permitted(gateway, view, actor.member, view.tokens[&actor.token].issued.ceiling)?;
    Ok(view.passwords.get(&actor.member).copied())
}

/// A password must not be a way around the provider, or past the expiry that an admin gave a member.
pub(super) fn check_permitted(
    gateway: &Gateway,
    view: &ControlView,
    member: MemberId,
    ceiling: Option<Timestamp>,
) -> Result<(), Problem> {
    let why = if sso::governs(gateway, view, member) {
        "you sign in with single sign-on, and so have no password here"
    } else if ceiling.is_some() {
        "your access has an end date; ask an admin for an invitation to choose a password"
    } else {
        return Ok(());
    };
    Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", why))
}
