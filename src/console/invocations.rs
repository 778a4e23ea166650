//! Sessions: a hosted agent's own history of its invocations.

use askama::Template;
use axum::routing::get;

use super::{Fields, Frame, Paged, Routes, show};
use crate::{
    agent::Invocation,
    api::{Path, Viewer, invocations::list_invocations},
    browser::{Page, Session, render},
};

pub fn routes() -> Routes {
    Routes::new().route("/invocations", get(list))
}

#[derive(Template)]
#[template(path = "invocations.html")]
struct History {
    frame: Frame,
    query: Fields,
    servers: Vec<String>,
    invocations: Paged<Invocation>,
    trouble: Option<String>,
}

async fn list(session: Session, query: Fields) -> Page {
    let (frame, viewer) = (Frame::of(&session, "/sessions").await?, Viewer::from(&session));
    viewer.require_auditor()?;
    let (mut items, mut trouble) = (Vec::new(), None);
    if let Some(server) = query.get("server") {
        match list_invocations(viewer, Path(server.into())).await {
            Ok(history) => items = history.0.items,
            Err(problem) => trouble = Some(problem.detail),
        }
    }
    let servers = session.view.servers.keys().map(ToString::to_string).collect();
    render(History { frame, invocations: Paged::of(items, &query), query, servers, trouble })
}

fn tone(invocation: &Invocation) -> &'static str {
    match show::plain(invocation.status).as_str() {
        "ok" => "good",
        "running" => "info",
        _ => "bad",
    }
}
