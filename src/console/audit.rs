//! Audit: the history of changes, and verifying and exporting the log.

use std::{collections::BTreeSet, pin::pin};

use askama::Template;
use axum::{
    http::{StatusCode, header::CONTENT_DISPOSITION},
    response::IntoResponse,
    routing::get,
};
use futures_util::TryStreamExt;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use toolgate_events::MemberId;

use super::{Fields, Frame, Names, Routes, fields::request, show};
use crate::{
    api::{Query, Viewer, audit::export_log},
    audit::{
        export::{Period, export},
        history::{FieldChange, History, HistoryEntry, Subject},
        verify::{Report, Verifier},
    },
    browser::{Page, Posted, Session, render},
    http::Problem,
    log::Log,
};

pub fn routes() -> Routes {
    Routes::new()
        .route("/audit/history", get(changes))
        .route("/audit/log", get(offer).post(verify))
        .route("/audit/export", get(download))
}

#[derive(Template)]
#[template(path = "history.html")]
struct Changes {
    frame: Frame,
    query: Fields,
    history: History,
    names: Names,
}

#[derive(Template)]
#[template(path = "log.html")]
struct Proof {
    frame: Frame,
    key: String,
    report: Option<Report>,
}

async fn changes(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/audit").await?;
    let subject = match (query.get("server"), query.get("project"), query.get("member")) {
        (Some(name), ..) => Subject::Server(request(json!(name))?),
        (_, Some(name), _) => Subject::Project(request(json!(name))?),
        (.., Some(id)) => Subject::Member(request(json!(id))?),
        _ => Subject::Everything,
    };
    let before: Option<u64> = request(query.number("before"))?;
    let history = session.gateway.historian.history(&subject, before.unwrap_or(u64::MAX), 50).await?;
    let members =
        history.items.iter().flat_map(|entry| [entry.actor.map(|actor| actor.member), concerned(entry)]);
    let members = members.flatten().collect();
    let names = Names::of(&session, members).await?;
    render(Changes { frame, query, history, names })
}

fn concerned(entry: &HistoryEntry) -> Option<MemberId> {
    named(entry, "member")?.parse().ok()
}

/// A long list shows only what joined it and what left it.
fn changed(FieldChange { from, to, .. }: &FieldChange) -> String {
    let text = match (from, to) {
        (Value::Array(old), Value::Array(new)) if old.len() + new.len() > 8 => {
            let [old, new] =
                [old, new].map(|items| BTreeSet::from_iter(items.iter().filter_map(Value::as_str)));
            let added = new.difference(&old).map(|item| format!("+{item}"));
            let items = Vec::from_iter(added.chain(old.difference(&new).map(|item| format!("−{item}"))));
            format!("{} → {}: {}", show::count(old.len()), show::count(new.len()), items.join(", "))
        }
        (Value::Null, _) => show::plain(to),
        _ => format!("{} → {}", show::plain(from), show::plain(to)),
    };
    show::cut(text, 300)
}

fn named<'a>(entry: &'a HistoryEntry, kind: &str) -> Option<&'a str> {
    entry.about.get(kind)?.as_str()
}

async fn offer(session: Session) -> Page {
    let frame = Frame::of(&session, "/audit").await?;
    render(Proof { frame, key: session.gateway.log.public_key().to_string(), report: None })
}

async fn verify(Posted(session, _): Posted<IgnoredAny>) -> Page {
    let (frame, log) = (Frame::of(&session, "/audit").await?, &session.gateway.log);
    let failed = |why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "verification_failed", why);
    let report = verified(log).await.map_err(failed)?;
    render(Proof { frame, key: log.public_key().to_string(), report: Some(report) })
}

async fn verified(log: &Log) -> anyhow::Result<Report> {
    let mut verifier = Verifier::new(log.public_key(), None);
    let mut chunks = pin!(export(log.clone(), Period::default()).await?);
    while let Some(chunk) = chunks.try_next().await? {
        verifier = spawn_blocking(move || verifier.feed(&chunk).map(|()| verifier)).await??;
    }
    verifier.finish()
}

async fn download(session: Session, query: Fields) -> Page {
    let lines = export_log(Viewer::from(&session), Query(request(query.pick(&["since", "until"]))?)).await?;
    Ok(([(CONTENT_DISPOSITION, r#"attachment; filename="toolgate-log.jsonl""#)], lines).into_response())
}
