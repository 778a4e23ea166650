//! Audit: who could call what, at any moment.

use askama::Template;
use axum::routing::get;
use toolgate_events::{MemberId, Revision, ServerName};
use toolgate_projections::Caller;

use super::{Fields, Frame, Names, Paged, Routes, fields::request, show};
use crate::{
    api::{Query, Viewer, access::get_access},
    audit::{
        access::Grant,
        past::{Moment, rules_at},
    },
    browser::{Page, Session, render},
    commands::CommandError,
};

const MOST_COLUMNS: usize = 10;

pub fn routes() -> Routes {
    Routes::new().route("/audit", get(matrix)).route("/audit/access", get(grants))
}

#[derive(Template)]
#[template(path = "matrix.html")]
struct Matrix {
    frame: Frame,
    query: Fields,
    revision: Revision,
    servers: Vec<ServerName>,
    more_servers: usize,
    /// For each member, how many actions they could call at each server.
    rows: Paged<(MemberId, Vec<(ServerName, usize)>)>,
    names: Names,
}

#[derive(Template)]
#[template(path = "grants.html")]
struct Grants {
    frame: Frame,
    query: Fields,
    grants: Paged<Grant>,
    names: Names,
}

async fn matrix(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/audit").await?;
    let at: Option<Moment> = request(query.pick(&["at"])["at"].take())?;
    if at.is_some_and(|at| at.is_to_come(&session.view)) {
        return Err(CommandError::Invalid("that time is still to come; times here are in UTC".into()).into());
    }
    let (view, _) =
        rules_at(&session.gateway.log, at.unwrap_or(Moment::Revision(session.view.revision))).await?;
    let (names, members) = Names::search(&session, &view, &query).await?;
    let mut servers =
        Vec::from_iter(view.servers.values().filter(|server| server.name.contains(query.text("server"))));
    let more_servers = servers.len().saturating_sub(MOST_COLUMNS);
    servers.truncate(MOST_COLUMNS);
    let page = Paged::of(members, &query);
    let rows = page.items.iter().map(|id| {
        let caller = Caller { member: &view.members[id], project: None };
        let cells = servers.iter().map(|server| {
            (server.name.clone(), caller.reach(server).map_or(0, |reach| reach.permits().count()))
        });
        (*id, cells.collect())
    });
    let rows = page.showing(rows.collect());
    let servers = servers.iter().map(|server| server.name.clone()).collect();
    render(Matrix { frame, query, revision: view.revision, servers, more_servers, rows, names })
}

async fn grants(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/audit").await?;
    let question = Query(request(query.pick(&["member", "action", "at"]))?);
    let mut found = get_access(Viewer::from(&session), question).await?.0.items;
    found.retain(|grant| {
        query.get("server").is_none_or(|server| grant.action.split('.').next() == Some(server))
    });
    let grants = Paged::of(found, &query);
    let members = grants.items.iter().map(|grant| grant.member).collect();
    let names = Names::of(&session, members).await?;
    render(Grants { frame, query, grants, names })
}
