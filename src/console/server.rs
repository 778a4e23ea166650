//! One server: its actions, who reaches it, and what a change would have denied.

use askama::Template;
use axum::{extract::Path, routing::get};
use serde_json::json;
use tokio::time::Instant;
use toolgate_events::{ProjectName, Revision, control::Scope};

use super::{
    Fields, Frame, Paged, Routes,
    fields::{request, unknown_button},
    go_to,
    preview::Draft,
    servers::{auth, open_to},
    show,
    tools::{Choice, allow_list, matching},
};
use crate::{
    accounts::connect_link,
    api::{
        self, Admin, Viewer,
        servers::{Server, describe, describe_once_listed, refresh_server},
    },
    browser::{Page, Posted, Session, render},
    commands::servers::{ServerChange, find},
};

pub fn routes() -> Routes {
    Routes::new().route("/servers/{name}", get(read).post(change))
}

#[derive(Template)]
#[template(path = "server.html")]
struct Shown<'a> {
    frame: Frame,
    query: Fields,
    server: Server,
    revision: Revision,
    config: &'a toolgate_events::control::ServerConfig,
    allows_all: bool,
    tools: Paged<Choice<'a>>,
    projects: Vec<ProjectName>,
    /// A personal server lists nothing until somebody connects an account.
    connect: Option<String>,
}

async fn read(session: Session, Path(name): Path<String>, query: Fields) -> Page {
    let (frame, viewer) = (Frame::of(&session, "/servers").await?, Viewer::from(&session));
    let server = find(&session.view, &name)?;
    let described = describe(&viewer, server).await?.value;
    let page = Paged::of(matching(server, &query), &query);
    let unconnected = viewer.caller().reach(server).is_ok_and(|reach| reach.needs_account());
    render(Shown {
        connect: unconnected.then(|| connect_link(&session.gateway, server, frame.id)),
        frame,
        query,
        server: described,
        revision: server.revision,
        config: &server.config,
        allows_all: server.config.allow == Scope::All,
        tools: page.showing(page.items.iter().map(|tool| Choice::of(server, tool)).collect()),
        projects: session.view.projects.keys().cloned().collect(),
    })
}

async fn change(Path(name): Path<String>, query: Fields, Posted(session, form): Posted<Fields>) -> Page {
    let (frame, viewer) = (Frame::of(&session, "/servers").await?, Viewer::from(&session));
    let server = find(&session.view, &name)?;
    let page = format!("/servers/{name}{}", query.with("page", query.text("page")));
    let back = format!("{page}&saved=1");
    let change = match form.text("form") {
        "actions" => json!({"allow": allow_list(server, &query, &form)}),
        "access" => json!({
            "projects": open_to(&form), "resources": form.has("resources"), "prompts": form.has("prompts"),
        }),
        "connection" => {
            json!({"url": form.get("url"), "auth": auth(&form), "description": form.text("description")})
        }
        "accept" => {
            let shown = json!({"tools": {form.all("tool").concat(): form.text("digest")}});
            session.command().accept_definitions(&name, request(shown)?).await?;
            return go_to(&back);
        }
        "refresh" => {
            refresh_server(Admin(viewer), api::Path(name)).await?;
            return go_to(&back);
        }
        "remove" => {
            session.command().remove_server(&name).await?;
            return go_to("/servers");
        }
        _ => return Err(unknown_button().into()),
    };
    let change: ServerChange = request(change)?;
    // With the page's revision, no tool is pinned to a definition that came after the admin looked.
    let command = session.command_at(request(form.number("revision"))?);
    let (permitted, began) = (session.gateway.settings.permitted(), Instant::now());
    if form.has("preview") {
        let (what, server) = (format!("a change to {name}"), Some(server.name.clone()));
        let draft = Draft { frame, form: &form, what, server, back: page };
        return draft
            .preview(&session, command, |command| command.update_server(&name, change, permitted))
            .await;
    }
    let view = command.update_server(&name, change, permitted).await?;
    let changed = find(&view, &name)?;
    if changed.config.connection != server.config.connection {
        describe_once_listed(&viewer, changed, began).await?;
    }
    go_to(&back)
}
