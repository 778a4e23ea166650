//! `/events`: the log's schema, and its streams as server-sent events.

use std::convert::Infallible;

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_events::{Stream, Timestamp};
use toolgate_projections::activity::ActivityQuery;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Query, Viewer},
};
use crate::{
    feed::{Feed, FeedEntry},
    http::{Expendable, Problem},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Period {
    /// Events at or after this time. The default is now.
    #[param(value_type = Option<String>, format = DateTime)]
    since: Option<Timestamp>,
    /// Events before this time. The feed ends once it has passed.
    #[param(value_type = Option<String>, format = DateTime)]
    until: Option<Timestamp>,
}

pub fn routes() -> Routes {
    let feeds = [routes!(follow_activity), routes!(follow_control), routes!(follow_sessions)];
    feeds.into_iter().fold(Routes::new().routes(routes!(show_event_schema)), Routes::routes)
}

/// Show the JSON Schema of the log's events
#[utoipa::path(get, path = "/events/schema", tag = "events", responses((status = OK, body = Object)))]
async fn show_event_schema(_: Viewer) -> Json<Value> {
    Json(toolgate_events::json_schema())
}

/// Follow the events of the calls that the caller may see; `Last-Event-ID` resumes
#[utoipa::path(get, path = "/events/activity", tag = "events", params(ActivityQuery), responses((status = OK, content_type = "text/event-stream", body = FeedEntry)))]
async fn follow_activity(
    viewer: Viewer,
    headers: HeaderMap,
    Query(query): Query<ActivityQuery>,
) -> Result<Response, Problem> {
    follow(viewer, &headers, Stream::Activity, query).await
}

/// Follow the changes to the rules; `Last-Event-ID` resumes
#[utoipa::path(get, path = "/events/control", tag = "events", params(Period), responses((status = OK, content_type = "text/event-stream", body = FeedEntry)))]
async fn follow_control(
    viewer: Viewer,
    headers: HeaderMap,
    Query(period): Query<Period>,
) -> Result<Response, Problem> {
    follow(viewer, &headers, Stream::Control, period.into()).await
}

/// Follow sessions and their selections; `Last-Event-ID` resumes
#[utoipa::path(get, path = "/events/sessions", tag = "events", params(Period), responses((status = OK, content_type = "text/event-stream", body = FeedEntry)))]
async fn follow_sessions(
    viewer: Viewer,
    headers: HeaderMap,
    Query(period): Query<Period>,
) -> Result<Response, Problem> {
    follow(viewer, &headers, Stream::Sessions, period.into()).await
}

impl From<Period> for ActivityQuery {
    fn from(Period { since, until }: Period) -> Self {
        Self { since, until, ..Self::default() }
    }
}

async fn follow(
    viewer: Viewer,
    headers: &HeaderMap,
    stream: Stream,
    query: ActivityQuery,
) -> Result<Response, Problem> {
    let after = headers.get("last-event-id").map(|id| id.to_str().unwrap_or_default().parse());
    let after = (after.transpose()).map_err(|_| {
        Problem::bad_request("unknown_event", "Last-Event-ID takes the id of an earlier event")
    })?;
    let feed = Feed::open(viewer.gateway, viewer.actor, stream, query, after).await?;
    let opening = frames(&feed, &[]);
    let rest = stream::unfold(Some(feed), async |feed| {
        let mut feed = feed?;
        Some(match feed.next().await {
            Ok(Some(entries)) => (frames(&feed, &entries), Some(feed)),
            Ok(None) => ("event: end\ndata: {}\n\n".into(), None),
            Err(problem) => (format!("event: problem\ndata: {}\n\n", json!(problem)), None),
        })
    });
    let body = Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>));
    // Without the second, nginx holds events back.
    let headers = [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((Expendable, headers, body).into_response())
}

/// With no entries, a bare id keeps the connection alive and moves the client's place past what it may not see.
fn frames(feed: &Feed, entries: &[FeedEntry]) -> String {
    if entries.is_empty() {
        return format!("id: {}\n\n", feed.position());
    }
    let frame = |entry: &FeedEntry| {
        let json = serde_json::to_string(entry).expect("an entry holds only strings as keys");
        // A tool's definition keeps its own white space, in which a line break would end the field.
        format!("id: {}\ndata: {}\n\n", entry.sequence, json.replace(['\r', '\n'], " "))
    };
    entries.iter().map(frame).collect()
}
