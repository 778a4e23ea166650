//! Enable tools: the servers that there are, and adding one.

use askama::Template;
use axum::routing::get;
use serde_json::{Value, json};
use tokio::time::Instant;
use toolgate_events::{ProjectName, control::Scope};
use toolgate_projections::control::Standing;

use super::{Fields, Frame, Paged, Routes, fields::request, go_to, show};
use crate::{
    accounts::CALLBACK_PATH,
    api::{
        Viewer,
        servers::{Server, Status, describe, describe_once_listed},
    },
    browser::{Page, Posted, Session, render},
    catalog::{PRESETS, Preset},
    commands::{
        CommandError,
        servers::{NewServer, find},
    },
};

pub fn routes() -> Routes {
    Routes::new().route("/servers", get(list)).route("/add-server", get(offer).post(add))
}

#[derive(Template)]
#[template(path = "servers.html")]
struct Servers {
    frame: Frame,
    query: Fields,
    servers: Paged<Server>,
    presets: &'static [Preset],
}

#[derive(Template)]
#[template(path = "add_server.html")]
struct Offer {
    frame: Frame,
    preset: Option<&'static Preset>,
    presets: &'static [Preset],
    callback: String,
    projects: Vec<ProjectName>,
    open_to: Scope<ProjectName>,
}

impl Server {
    pub(super) fn allowed(&self) -> usize {
        self.count(Standing::Allowed)
    }

    pub(super) fn held(&self) -> usize {
        self.count(Standing::Held)
    }

    /// A badge's tone, and its words.
    pub(super) fn badge(&self) -> (&'static str, &'static str) {
        match self.status {
            Status::Listing => ("info", "Listing"),
            Status::Ready => ("good", "Ready"),
            Status::Failing => ("bad", "Failing"),
        }
    }

    fn count(&self, standing: Standing) -> usize {
        self.tools.iter().filter(|tool| tool.status == standing).count()
    }
}

async fn list(session: Session, query: Fields) -> Page {
    let (frame, viewer) = (Frame::of(&session, "/servers").await?, Viewer::from(&session));
    let page = Paged::of(session.view.servers.values().filter(|server| query.finds(&[&server.name])), &query);
    let mut described = Vec::new();
    for server in &page.items {
        described.push(describe(&viewer, server).await?.value);
    }
    render(Servers { frame, servers: page.showing(described), query, presets: &PRESETS })
}

async fn offer(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/servers").await?;
    let projects: Vec<_> = session.view.projects.keys().cloned().collect();
    render(Offer {
        frame,
        preset: query.get("preset").map(Preset::named).transpose().map_err(CommandError::Invalid)?,
        presets: &PRESETS,
        callback: format!("{}{CALLBACK_PATH}", session.gateway.public_url),
        open_to: if projects.is_empty() { Scope::All } else { Scope::default() },
        projects,
    })
}

async fn add(Posted(session, form): Posted<Fields>) -> Page {
    Frame::of(&session, "/servers").await?;
    let mut server = form.pick(&["name", "preset", "url", "description", "transport"]);
    (server["auth"], server["projects"]) = (auth(&form), open_to(&form));
    let new: NewServer = request(server)?;
    let (name, began) = (new.name.clone(), Instant::now());
    let view = session.command().add_server(new, session.gateway.settings.permitted()).await?;
    describe_once_listed(&Viewer::from(&session), find(&view, &name)?, began).await?;
    go_to(&format!("/servers/{name}"))
}

pub fn auth(form: &Fields) -> Value {
    match form.get("auth") {
        Some("shared") => json!({"type": "shared", "token": form.get("token")}),
        Some("personal") => json!({
            "type": "personal", "client_id": form.get("client_id"), "client_secret": form.get("client_secret"),
        }),
        other => json!(other.map(|kind| json!({"type": kind}))),
    }
}

pub fn open_to(form: &Fields) -> Value {
    if form.is("open_to", "all") { json!("all") } else { json!(form.all("project")) }
}
