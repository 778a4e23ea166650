//! A thread's page, and what its forms do.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension,
    extract::Path,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use toolgate_events::ApprovalId;
use uuid::Uuid;

use super::{
    HOME,
    gate::standing,
    thread::{Entry, Thread, Threads},
};
use crate::{
    browser::{Page, Posted, Session, render},
    console::Frame,
    http::Problem,
    rules::approvals::{self, Status},
};

type Kept = Extension<Arc<Threads>>;

#[derive(Template)]
#[template(path = "playground/thread.html")]
struct Shown<'a> {
    frame: Frame,
    id: Uuid,
    thread: &'a Thread,
    /// The link for an admin, while the waiting action needs a second person.
    second_person: Option<String>,
}

#[derive(Deserialize)]
pub struct Decision {
    approval: ApprovalId,
    granted: bool,
}

pub fn back_to(thread: Uuid) -> Response {
    Redirect::to(&format!("{HOME}/{thread}#latest")).into_response()
}

pub async fn show(Extension(threads): Kept, session: Session, Path(id): Path<Uuid>) -> Page {
    let frame = Frame::of(&session, HOME).await?;
    let thread = threads.find(session.actor, id)?.lock_owned().await;
    let approval = match &thread.waiting {
        Some(waiting) => standing(&session, waiting.approval).await?,
        None => None,
    };
    let second_person = approval
        .filter(|approval| approval.status == Status::Pending && !approval.can_be_granted_by(session.actor))
        .map(|approval| approvals::link(&session.gateway.public_url, approval.id));
    render(Shown { frame, id, thread: &thread, second_person })
}

pub async fn decide(
    Extension(threads): Kept,
    Path(id): Path<Uuid>,
    Posted(session, Decision { approval, granted }): Posted<Decision>,
) -> Page {
    let mut thread = threads.find(session.actor, id)?.lock_owned().await;
    thread.decide(&session, approval, granted).await?;
    Ok(back_to(id))
}

pub async fn image(
    Extension(threads): Kept,
    session: Session,
    Path((id, entry, image)): Path<(Uuid, usize, usize)>,
) -> Page {
    let thread = threads.find(session.actor, id)?.lock_owned().await;
    let found = match thread.entries.get(entry) {
        Some(Entry::Step { outcome, .. }) => outcome.images.get(image).cloned(),
        _ => None,
    };
    let (kind, bytes) = found.ok_or_else(|| Problem::not_found("image"))?;
    Ok(([(CONTENT_TYPE, kind)], bytes).into_response())
}
