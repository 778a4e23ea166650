//! The pages that a connect link leads through.

use std::sync::Arc;

use askama::Template;
use axum::{
    Json, Router,
    extract::{Path, State},
    routing::get,
};
use serde::Deserialize;
use serde_json::Value;
use toolgate_events::now;
use toolgate_projections::control::Server;

use super::{CALLBACK_PATH, PastedToken, flow::Answer, link, oauth};
use crate::{
    api::Query,
    browser::{Notice, Page, Posted, Session, render},
    catalog::{Credential, Preset},
    commands::accounts::personal_server,
    gateway::Gateway,
    http::Problem,
};

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/connect/{server}", get(offer).post(connect))
        .route(CALLBACK_PATH, get(callback))
        .route(oauth::DOCUMENT_PATH, get(client_document))
}

#[derive(Deserialize)]
struct Link {
    link: String,
}

#[derive(Deserialize)]
struct Choice {
    token: Option<Credential>,
    email: Option<String>,
}

#[derive(Template)]
#[template(path = "connect.html")]
struct Offer<'a> {
    server: &'a Server,
    member: String,
    csrf: String,
    preset: Option<&'a Preset>,
    token_hint: Option<&'a String>,
    oauth: bool,
}

/// A page rather than a redirect, since the content security policy lets no form lead to another site.
#[derive(Template)]
#[template(path = "leaving.html")]
struct Leaving {
    url: url::Url,
}

/// Changes nothing, so that a link scanner does not use the link up.
async fn offer(session: Session, Path(name): Path<String>, link: Result<Query<Link>, Problem>) -> Page {
    let server = linked(&session, &name, &link?.0)?;
    let (connection, personal) = session.gateway.accounts.connection(server).await?;
    let preset = connection.preset.and_then(|name| Preset::named(&name).ok());
    let oauth = personal.client_id.is_some()
        || preset.is_none_or(|preset| preset.app.is_none() || preset.token.is_none());
    let token_hint = preset.and_then(|preset| preset.token.as_ref());
    render(Offer { server, token_hint, member: session.name().await?, csrf: session.csrf(), preset, oauth })
}

async fn connect(
    Path(name): Path<String>,
    link: Result<Query<Link>, Problem>,
    Posted(session, choice): Posted<Choice>,
) -> Page {
    let server = linked(&session, &name, &link?.0)?;
    let (gateway, member) = (&session.gateway, session.actor.member);
    let Some(token) = choice.token else {
        return render(Leaving { url: gateway.accounts.begin(session.command(), server, member).await? });
    };
    let pasted = PastedToken { token, email: choice.email };
    gateway.catalog.connect_with_token(session.command(), server, session.actor, pasted).await?;
    connected(server)
}

async fn callback(session: Session, answer: Result<Query<Answer>, Problem>) -> Page {
    let Query(answer) = answer?;
    let name = answer.state.split('.').next().unwrap_or_default();
    let server = personal_server(&session.view, session.actor.member, name)?;
    session.gateway.accounts.finish(session.command(), server, session.actor.member, answer).await?;
    session.gateway.catalog.await_listing(&server.name, session.actor.member).await;
    connected(server)
}

async fn client_document(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let mut document = oauth::document(&gateway.accounts.redirect_uri());
    document["client_id"] = oauth::Client::of_document(&gateway.public_url).id.into();
    Json(document)
}

fn linked<'a>(session: &'a Session, name: &str, given: &Link) -> Result<&'a Arc<Server>, Problem> {
    let server = personal_server(&session.view, session.actor.member, name)?;
    link::check(&session.gateway.log, server, session.actor.member, &given.link, now())?;
    Ok(server)
}

fn connected(server: &Server) -> Page {
    render(Notice::new(
        format!("Connected to {}", server.name),
        "You can close this page and go back to your agent.",
    ))
}
