//! The web console. Its pages call the API's commands and queries, as the member who is signed in.

mod access;
mod activity;
mod audit;
mod chart;
mod connect;
mod fields;
mod frame;
mod invocations;
mod members;
mod models;
mod names;
mod paging;
mod playground;
mod preview;
mod projects;
mod rules;
mod server;
mod servers;
mod services;
mod sessions;
mod show;
mod tokens;
mod tools;

use std::sync::Arc;

use axum::{
    Router,
    response::{IntoResponse, Redirect},
};
use fields::Fields;
pub use frame::Frame;
use names::Names;
use paging::Paged;

use crate::{browser::Page, gateway::Gateway};

type Routes = Router<Arc<Gateway>>;

pub fn routes(gateway: &Arc<Gateway>) -> Routes {
    let pages = [
        services::routes,
        connect::routes,
        servers::routes,
        server::routes,
        rules::routes,
        activity::routes,
        sessions::routes,
        invocations::routes,
        access::routes,
        audit::routes,
        members::routes,
        projects::routes,
        models::routes,
    ];
    pages.into_iter().fold(playground::routes(gateway), |all, routes| all.merge(routes()))
}

/// After a form, so that loading the page again repeats nothing.
fn go_to(path: &str) -> Page {
    Ok(Redirect::to(path).into_response())
}
