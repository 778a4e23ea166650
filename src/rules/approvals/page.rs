//! The page behind an approval's link.

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::Path,
    response::{IntoResponse, Redirect},
    routing::get,
};
use serde::Deserialize;
use toolgate_events::ApprovalId;

use super::{Approval, ApprovalError, Status, link};
use crate::{
    browser::{Page, Posted, Session, render},
    commands::members::Profile,
    gateway::Gateway,
    json,
};

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/approvals/{id}", get(show).post(decide))
}

#[derive(Template)]
#[template(path = "approval.html")]
struct Shown {
    approval: Approval,
    arguments: Option<String>,
    caller: String,
    can_grant: bool,
    csrf: String,
}

#[derive(Deserialize)]
struct Choice {
    granted: bool,
}

async fn show(session: Session, Path(id): Path<String>) -> Page {
    let (approval, arguments) = session.gateway.rules.approvals.show(session.actor, parse(&id)?).await?;
    let arguments = arguments.map(|text| serde_json::from_str(&text).map(json::indent).unwrap_or(text));
    let caller = match session.view.members.get(&approval.caller.member) {
        Some(member) => session.command().recall::<Profile>(member.config.profile).await?.name,
        None => "a removed member".into(),
    };
    let can_grant = approval.can_be_granted_by(session.actor);
    render(Shown { approval, arguments, caller, can_grant, csrf: session.csrf() })
}

async fn decide(Path(id): Path<String>, Posted(session, choice): Posted<Choice>) -> Page {
    let approval = session.gateway.rules.approvals.decide(session.actor, parse(&id)?, choice.granted).await?;
    Ok(Redirect::to(&link("", approval.id)).into_response())
}

fn parse(id: &str) -> Result<ApprovalId, ApprovalError> {
    id.parse().map_err(|_| ApprovalError::NotFound)
}
