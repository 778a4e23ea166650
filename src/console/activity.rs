//! Activity: the timeline, the approvals that wait, and one call in detail.

use askama::Template;
use axum::{extract::Path, routing::get};
use serde_json::json;
use toolgate_events::{MemberId, control::Permission};
use toolgate_projections::activity::{ActivityItem, ActivityPage, ActivityQuery};

use super::{
    Fields, Frame, Names, Routes,
    chart::{Chart, charts},
    fields::request,
    show,
};
use crate::{
    api::{Query, Viewer, activity::list_activity},
    audit::past::definition_of,
    browser::{Page, Session, render},
    http::Problem,
    rules::approvals::{Approval, Status},
};

const FILTERS: [&str; 10] =
    ["kind", "server", "action", "member", "project", "status", "session", "since", "until", "cursor"];

pub fn routes() -> Routes {
    Routes::new().route("/activity", get(list)).route("/activity/{id}", get(read))
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Timeline {
    frame: Frame,
    query: Fields,
    filtered: bool,
    member: Option<MemberId>,
    calls: Vec<ActivityItem>,
    older: Option<String>,
    charts: Vec<Chart>,
    pending: Vec<Approval>,
    names: Names,
}

#[derive(Template)]
#[template(path = "call.html")]
struct Call {
    frame: Frame,
    row: ActivityItem,
    description: Option<String>,
    names: Names,
}

async fn list(session: Session, query: Fields) -> Page {
    let (frame, viewer) = (Frame::of(&session, "/activity").await?, Viewer::from(&session));
    let question: ActivityQuery = request(query.pick(&FILTERS))?;
    let member = question.member;
    let ActivityPage { items: calls, next } = list_activity(Viewer::from(&session), Query(question)).await?.0;
    let mut pending = session.gateway.rules.approvals.list(session.actor).await?;
    pending.retain(|approval| approval.status == Status::Pending);
    let callers = calls.iter().filter_map(|call| call.member);
    let waiting = pending.iter().map(|approval| approval.caller.member);
    let named = callers.chain(waiting).chain(member.filter(|id| viewer.sees_member(*id))).collect();
    let (names, charts) = (Names::of(&session, named).await?, charts(&session, &query).await?);
    let filtered = FILTERS.iter().any(|name| query.has(name));
    let older = next.map(|cursor| query.with("cursor", String::from(cursor)));
    render(Timeline { frame, query, filtered, member, calls, older, charts, pending, names })
}

async fn read(session: Session, Path(id): Path<String>) -> Page {
    let frame = Frame::of(&session, "/activity").await?;
    let question = Query(request(json!({"request_id": id}))?);
    let mut found = list_activity(Viewer::from(&session), question).await?.0;
    let call = found.items.pop().ok_or_else(|| Problem::not_found("call"))?;
    let description = definition_of(&session.gateway.log, &call).await?.map(|seen| seen.description.clone());
    let names = Names::of(&session, Vec::from_iter(call.member)).await?;
    render(Call { frame, row: call, description, names })
}
