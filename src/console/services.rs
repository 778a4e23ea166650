//! Agent tools: a member's services, and their own accounts at them.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use futures_util::future::try_join_all;
use serde::de::IgnoredAny;
use toolgate_events::control::Permission;
use toolgate_projections::{Caller, Reach};

use super::{Fields, Frame, Paged, Routes, go_to, show};
use crate::{
    accounts::{AccountStatus, connect_link},
    browser::{Notice, Page, Posted, Session, render},
    gateway::Gateway,
};

pub fn routes() -> Routes {
    Routes::new().route("/", get(list)).route("/accounts/{server}/disconnect", post(disconnect))
}

#[derive(Template)]
#[template(path = "services.html")]
struct Services<'a> {
    frame: Frame,
    endpoint: String,
    query: Fields,
    services: Paged<Service<'a>>,
}

struct Service<'a> {
    name: &'a str,
    description: String,
    /// A badge's tone, and its words.
    status: (&'static str, &'static str),
    actions: usize,
    has_account: bool,
    /// Connects the member's account, if that is still to do.
    link: Option<String>,
}

async fn list(session: Session, query: Fields) -> Page {
    let (frame, gateway) = (Frame::of(&session, "/").await?, &session.gateway);
    let caller = Caller { member: &session.view.members[&session.actor.member], project: None };
    let found = caller.reaches(&session.view).filter(|reach| query.finds(&[&reach.server().name]));
    let page = Paged::of(found, &query);
    let services =
        page.showing(try_join_all(page.items.iter().map(|reach| describe(gateway, *reach))).await?);
    render(Services { frame, endpoint: format!("{}/mcp", gateway.public_url), query, services })
}

async fn disconnect(Path(server): Path<String>, Posted(session, _): Posted<IgnoredAny>) -> Page {
    session.command().disconnect_account(&server, session.actor.member).await?;
    go_to("/")
}

async fn describe<'a>(gateway: &Gateway, reach: Reach<'a>) -> Result<Service<'a>, Notice> {
    let (server, catalog) = (reach.server(), &gateway.catalog);
    let (account, listing) = if server.is_personal() {
        (Some(AccountStatus::of(reach.account())), catalog.account_status(server, reach.member()))
    } else {
        (None, catalog.status(server).await)
    };
    Ok(Service {
        name: &server.name,
        description: catalog.description(server).await?,
        status: match account {
            Some(AccountStatus::NotConnected) => ("", "Not connected"),
            Some(AccountStatus::NeedsReconnecting) => ("warn", "Needs reconnecting"),
            _ if listing.error.is_some() => ("bad", "Not answering"),
            Some(AccountStatus::Connected) => ("good", "Connected"),
            None => ("good", "Ready"),
        },
        actions: reach.permits().count(),
        has_account: reach.account().is_some(),
        link: reach.needs_account().then(|| connect_link(gateway, server, reach.member())),
    })
}
