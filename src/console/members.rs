//! Settings: members.

use std::sync::Arc;

use askama::Template;
use axum::{extract::Path, routing::get};
use serde_json::json;
use toolgate_events::{
    MemberId, ProjectName,
    control::{Permission, Role},
};
use toolgate_projections::control::Member;

use super::{
    Fields, Frame, Names, Paged, Routes,
    fields::{request, unknown_button},
    go_to, show, tokens,
};
use crate::{
    api::tokens::Token,
    browser::{Page, Posted, Session, render},
    commands::members::find,
};

pub fn routes() -> Routes {
    Routes::new()
        .route("/settings", get(list).post(add))
        .route("/settings/members/{id}", get(read).post(change))
}

#[derive(Template)]
#[template(path = "members.html")]
struct Members {
    frame: Frame,
    query: Fields,
    members: Paged<Arc<Member>>,
    names: Names,
}

#[derive(Template)]
#[template(path = "member.html")]
struct Shown<'a> {
    frame: Frame,
    query: Fields,
    member: &'a Member,
    names: Names,
    /// Each that there is, and whether the member has it.
    permissions: Vec<(Permission, bool)>,
    /// Those that the member is not in.
    projects: Vec<ProjectName>,
    tokens: Paged<Token>,
}

/// A secret that is shown once.
#[derive(Template)]
#[template(path = "secret.html")]
pub struct Secret {
    pub frame: Frame,
    pub title: &'static str,
    pub advice: String,
    pub secret: String,
    pub back: String,
}

async fn list(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/settings").await?;
    let (names, found) = Names::search(&session, &session.view, &query).await?;
    let members = found.iter().map(|id| session.view.members[id].clone());
    let in_project =
        |member: &Arc<Member>| query.get("project").is_none_or(|name| member.projects.contains(name));
    let members = Paged::of(members.filter(in_project), &query);
    render(Members { frame, query, members, names })
}

async fn add(Posted(session, form): Posted<Fields>) -> Page {
    Frame::of(&session, "/settings").await?;
    let id = MemberId::generate();
    session.command().add_member(id, request(form.pick(&["name", "email", "role"]))?).await?;
    go_to(&format!("/settings/members/{id}"))
}

async fn read(session: Session, Path(id): Path<String>, query: Fields) -> Page {
    let frame = Frame::of(&session, "/settings").await?;
    let id: MemberId = request(json!(id))?;
    let member = find(&session.view, id)?;
    let names = Names::of(&session, vec![id]).await?;
    let tokens = tokens::list(&session, &query, |token| token.member == id).await?;
    let permissions = Role::Admin.permissions().into_iter();
    let permissions = permissions.map(|one| (one, member.config.permissions.contains(&one))).collect();
    let projects =
        session.view.projects.keys().filter(|name| !member.projects.contains(*name)).cloned().collect();
    render(Shown { frame, query, member, names, permissions, projects, tokens })
}

async fn change(Path(id): Path<String>, Posted(session, form): Posted<Fields>) -> Page {
    let frame = Frame::of(&session, "/settings").await?;
    let id: MemberId = request(json!(id))?;
    let (member, back) = (find(&session.view, id)?, format!("/settings/members/{id}"));
    match form.text("do") {
        "save" => {
            let same_role = form.is("role", &show::plain(member.config.role));
            let change = request(json!({
                "name": form.text("name"), "email": form.get("email"), "role": form.get("role"),
                "permissions": same_role.then(|| form.all("permission")), "disabled": form.has("disabled"),
            }))?;
            session.command_at(request(form.number("revision"))?).update_member(id, change).await?;
        }
        "join" | "leave" => {
            session.command().set_membership(form.text("project"), id, form.is("do", "join")).await?;
        }
        "revoke" => tokens::revoke(&session, &form).await?,
        "link" => {
            let pass = session.command().invite(id).await?;
            let secret = pass.link(&session.gateway.public_url);
            let advice = format!(
                "It signs one browser in as this member, until {} UTC.",
                show::time(&pass.expires_at)
            );
            return render(Secret { frame, title: "Sign-in link", advice, secret, back });
        }
        "remove" => {
            session.command().remove_member(id).await?;
            return go_to("/settings");
        }
        _ => return Err(unknown_button().into()),
    }
    go_to(&format!("{back}?saved=1"))
}
