//! Connect an agent: a member's MCP tokens, and ready settings for their clients.

use askama::Template;
use axum::routing::get;
use serde_json::json;
use toolgate_events::{ProjectName, control::TokenKind};

use super::{Fields, Frame, Paged, Routes, go_to, show, tokens};
use crate::{
    api::tokens::Token,
    browser::{Page, Posted, Session, render},
    cli::client_settings::for_clients,
};

pub fn routes() -> Routes {
    Routes::new().route("/connect", get(list).post(change))
}

#[derive(Template)]
#[template(path = "tokens.html")]
struct Tokens {
    frame: Frame,
    tokens: Paged<Token>,
    apps: Paged<Token>,
    projects: Vec<ProjectName>,
}

#[derive(Template)]
#[template(path = "token.html")]
struct Issued {
    frame: Frame,
    secret: String,
    clients: [(&'static str, String); 4],
}

async fn list(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/connect").await?;
    let member = frame.id;
    let tokens = tokens::list(&session, &query, |token| {
        token.member == member && token.kind == TokenKind::Mcp && token.app.is_none()
    })
    .await?;
    let apps = tokens::list(&session, &query, |token| token.member == member && token.app.is_some()).await?;
    let projects = session.view.members[&member].projects.iter().cloned().collect();
    render(Tokens { frame, tokens, apps, projects })
}

async fn change(Posted(session, form): Posted<Fields>) -> Page {
    let frame = Frame::of(&session, "/connect").await?;
    if form.is("do", "revoke") {
        tokens::revoke(&session, &form).await?;
        return go_to("/connect");
    }
    let secret = tokens::issue(&session, &form, json!({"kind": "mcp"})).await?;
    let clients = for_clients(&format!("{}/mcp", session.gateway.public_url), &secret);
    render(Issued { frame, secret, clients })
}
