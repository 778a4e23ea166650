//! The first page: what a search finds, or else some of the member's actions.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use serde_json::json;
use toolgate_events::{ContextId, control::Permission};
use toolgate_projections::Caller;

use super::{HOME, helpers, outcome::Outcome};
use crate::{
    browser::{Notice, Page, Session, render},
    commands::CommandError,
    console::Frame,
    json,
    mcp::protocol::ToolCall,
};

const MOST_LISTED: usize = 24;

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    query: String,
}

#[derive(Template)]
#[template(path = "playground/search.html")]
struct Search<'a> {
    frame: Frame,
    query: &'a str,
    found: Found,
    /// How many actions the member has.
    total: usize,
}

#[derive(Deserialize)]
struct Found {
    actions: Vec<Action>,
    /// Services that might have answered, had the member an account there.
    #[serde(default)]
    connect: Vec<String>,
}

#[derive(Deserialize)]
struct Action {
    name: String,
    description: String,
}

pub async fn show(session: Session, Query(wanted): Query<Wanted>) -> Page {
    let (frame, query) = (Frame::of(&session, HOME).await?, wanted.query.trim());
    let caller = Caller { member: &session.view.members[&session.actor.member], project: None };
    let permits = || caller.reaches(&session.view).flat_map(|reach| reach.permits());
    let found = if query.is_empty() {
        let actions = permits().take(MOST_LISTED).map(|permit| Action {
            name: permit.action(),
            description: format!("{:.300}", permit.definition().description),
        });
        Found { actions: actions.collect(), connect: Vec::new() }
    } else {
        search(&session, query).await?
    };
    render(Search { frame, query, found, total: permits().count() })
}

async fn search(session: &Session, query: &str) -> Result<Found, Notice> {
    // One conversation serves all of a browser session's searches.
    let helpers = helpers(session, ContextId(session.actor.token.0), None).await?;
    let call = ToolCall { name: "search_tools".into(), arguments: Some(json::raw(&json!({"query": query}))) };
    let reply = helpers.search(&call).await.map_err(|refusal| CommandError::Invalid(refusal.to_string()))?;
    let unreadable = |_| CommandError::Invalid("what the search found is too long to show".into());
    Ok(serde_json::from_str(&Outcome::of_result(&reply).result.text).map_err(unreadable)?)
}
