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
use toolgate_events::{Actor, ApprovalId, control::Permission};
use uuid::Uuid;

use super::{
    HOME,
    chat::Chat,
    elsewhere::homed,
    gate::standing,
    thread::{Entry, Thread, Threads},
};
use crate::{
    browser::{Notice, Page, Posted, Session, render},
    commands::CommandError,
    console::Frame,
    http::Problem,
    models,
    rules::approvals::{self, Status},
};

type Kept = Extension<Arc<Threads>>;

#[derive(Template)]
#[template(path = "playground/chat.html")]
struct NewChat {
    frame: Frame,
    id: Uuid,
    /// Each choice's value, and its words.
    choices: Vec<(String, String)>,
}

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
pub struct Message {
    /// How many entries the page showed, so that a form that is sent twice counts once.
    seen: usize,
    message: String,
    /// For a chat's first message: a key's id, a space, and a model.
    model: Option<String>,
}

#[derive(Deserialize)]
pub struct Decision {
    approval: ApprovalId,
    granted: bool,
}

pub fn back_to(thread: Uuid) -> Response {
    Redirect::to(&format!("{HOME}/{thread}#latest")).into_response()
}

pub async fn offer_chat(session: Session) -> Page {
    let (frame, mut choices) = (Frame::of(&session, HOME).await?, Vec::new());
    for (key, model) in models_of(&session) {
        let label: String = session.command().recall(session.view.tokens[&key.token].issued.label).await?;
        choices.push((format!("{} {model}", key.token), format!("{model}, on the key “{label}”")));
    }
    render(NewChat { frame, id: homed(&session.gateway, Uuid::new_v4()), choices })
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

pub async fn say(
    Extension(threads): Kept,
    Path(id): Path<Uuid>,
    Posted(session, form): Posted<Message>,
) -> Page {
    Frame::of(&session, HOME).await?;
    if form.message.trim().is_empty() {
        return Err(CommandError::Invalid("write a message first".into()).into());
    }
    let chat = form.model.map(|choice| chosen(&session, &choice)).transpose()?;
    // The node that offered the form may have stopped since.
    let id = homed(&session.gateway, id);
    let thread =
        if chat.is_some() { threads.open(session.actor, id) } else { threads.find(session.actor, id)? };
    let mut thread = thread.lock().await;
    if thread.waiting.is_none() && thread.entries.len() == form.seen && !thread.is_full() {
        if thread.entries.is_empty() {
            thread.chat = chat;
        }
        thread.say(&session, form.message.replace("\r\n", "\n")).await;
    }
    Ok(back_to(id))
}

pub async fn decide(
    Extension(threads): Kept,
    Path(id): Path<Uuid>,
    Posted(session, Decision { approval, granted }): Posted<Decision>,
) -> Page {
    let mut thread = threads.find(session.actor, id)?.lock_owned().await;
    let before = thread.entries.len();
    thread.decide(&session, approval, granted).await?;
    if thread.entries.len() > before {
        thread.go_on(&session).await;
    }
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

/// A browser session opens no model. The member's own keys do, each with its models and its budget.
fn models_of(session: &Session) -> Vec<(Actor, String)> {
    let own = session.view.tokens.values().map(|token| token.actor());
    let own = own.filter(|key| key.member == session.actor.member);
    own.flat_map(|key| {
        models::permits(&session.view, key.token).map(move |permit| (key, permit.model.to_string()))
    })
    .collect()
}

fn chosen(session: &Session, choice: &str) -> Result<Chat, Notice> {
    let found =
        models_of(session).into_iter().find(|(key, model)| choice == format!("{} {model}", key.token));
    let (key, model) = found.ok_or_else(|| Problem::not_found("model on a key of yours"))?;
    Ok(Chat::new(key, model))
}
