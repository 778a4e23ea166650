//! Sessions: the runs that callers named, and one of them as a waterfall.

use askama::Template;
use axum::{extract::Path, routing::get};
use serde_json::json;
use toolgate_events::control::Permission;
use toolgate_projections::activity::{ActivityItem, SessionItem};

use super::{Fields, Frame, Names, Routes, fields::request, show};
use crate::{
    api::Viewer,
    browser::{Page, Session, render},
    models::sessions,
};

const STEPS_A_PAGE: u16 = 200;

pub fn routes() -> Routes {
    Routes::new().route("/sessions", get(list)).route("/sessions/{id}", get(read))
}

#[derive(Template)]
#[template(path = "sessions.html")]
struct Runs {
    frame: Frame,
    runs: Vec<SessionItem>,
    older: Option<String>,
    names: Names,
}

#[derive(Template)]
#[template(path = "session.html")]
struct Waterfall {
    frame: Frame,
    run: SessionItem,
    /// Oldest first, each with where its bar starts and how long it is, in thousandths of the run.
    steps: Vec<(ActivityItem, u64, u64)>,
    earlier: Option<String>,
    names: Names,
}

async fn list(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/sessions").await?;
    let question = request(query.pick(&["member", "cursor"]))?;
    let page =
        sessions::list(&session.gateway.timeline, &Viewer::from(&session).visibility(), &question).await?;
    let members = page.items.iter().map(|run| run.member).collect();
    let names = Names::of(&session, members).await?;
    let older = page.next.map(|cursor| query.with("cursor", String::from(cursor)));
    render(Runs { frame, runs: page.items, older, names })
}

async fn read(session: Session, Path(id): Path<String>, query: Fields) -> Page {
    let frame = Frame::of(&session, "/sessions").await?;
    let mut question = query.pick(&["member", "cursor"]);
    question["limit"] = json!(STEPS_A_PAGE);
    let (id, question) = (request(json!(id))?, request(question)?);
    let detail =
        sessions::show(&session.gateway.timeline, &Viewer::from(&session).visibility(), id, question).await?;
    let run = detail.totals;
    let names = Names::of(&session, vec![run.member]).await?;
    let share = |milliseconds: u64| milliseconds * 1000 / run.elapsed_ms.max(1);
    let steps = detail.steps.into_iter().rev().map(|step| {
        let offset = (step.time - run.started_at).num_milliseconds().unsigned_abs();
        let length = share(step.duration_ms.unwrap_or(0)).clamp(8, 1000);
        (step, share(offset).min(1000 - length), length)
    });
    let earlier = detail.next.map(|cursor| query.with("cursor", String::from(cursor)));
    render(Waterfall { frame, steps: steps.collect(), run, earlier, names })
}
