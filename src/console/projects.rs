//! Settings: projects.

use askama::Template;
use axum::routing::get;
use serde_json::json;
use toolgate_events::ProjectName;

use super::{Fields, Frame, Paged, Routes, fields::request, go_to, show};
use crate::browser::{Page, Posted, Session, render};

pub fn routes() -> Routes {
    Routes::new().route("/settings/projects", get(list).post(change))
}

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects<'a> {
    frame: Frame,
    /// Each with how many members it has, and how many servers are open to it.
    projects: Paged<(&'a ProjectName, usize, usize)>,
}

async fn list(session: Session, query: Fields) -> Page {
    let (frame, view) = (Frame::of(&session, "/settings").await?, &session.view);
    let page = Paged::of(view.projects.keys(), &query);
    let counted = page.items.iter().map(|&name| {
        let members = view.members.values().filter(|member| member.projects.contains(name));
        let servers = view.servers.values().filter(|server| server.config.projects.includes(name));
        (name, members.count(), servers.count())
    });
    render(Projects { frame, projects: page.showing(counted.collect()) })
}

async fn change(Posted(session, form): Posted<Fields>) -> Page {
    Frame::of(&session, "/settings").await?;
    let name: ProjectName = request(json!(form.text("name")))?;
    if form.is("do", "remove") {
        session.command().delete_project(&name).await?;
    } else {
        session.command().create_project(&name).await?;
    }
    go_to("/settings/projects")
}
