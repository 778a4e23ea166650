//! `/accounts`, `/servers/{name}/account` and `/presets`

use serde::Serialize;
use toolgate_events::ServerName;
use toolgate_projections::{ControlView, control::Server};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Body, Path, Viewer},
    reply::{Items, Listed, Removed, Reply, Revised, listed, removed},
};
use crate::{
    accounts::{AccountStatus, CALLBACK_PATH, PastedToken, connect_link},
    catalog::{PRESETS, Preset},
    commands::accounts::personal_server,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_accounts))
        .routes(routes!(get_account, connect_account, disconnect_account))
        .routes(routes!(list_presets))
}

#[derive(Serialize, ToSchema)]
struct Account {
    server: ServerName,
    status: AccountStatus,
    /// Why its tools could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Connects the account in a browser: for the caller only, once, within ten minutes.
    link: String,
}

#[derive(Serialize, ToSchema)]
struct Offered {
    #[serde(flatten)]
    #[schema(value_type = Preset)]
    preset: &'static Preset,
    /// What to register with an OAuth app.
    callback_url: String,
}

/// List the caller's accounts at the personal servers that they reach, connected or not
#[utoipa::path(get, path = "/accounts", tag = "accounts", responses((status = OK, body = Items<Account>)))]
async fn list_accounts(viewer: Viewer) -> Listed<Account> {
    let personal = viewer.caller().reaches(&viewer.view).filter(|reach| reach.server().is_personal());
    listed(personal.map(|reach| describe(&viewer, reach.server())).collect())
}

/// Read the status of the caller's account, with a link that connects it
#[utoipa::path(get, path = "/servers/{name}/account", tag = "accounts", responses((status = OK, body = Revised<Account>)))]
async fn get_account(viewer: Viewer, Path(name): Path<String>) -> Reply<Account> {
    account(&viewer, &viewer.view, &name)
}

/// Connect the caller's account with a personal token
#[utoipa::path(put, path = "/servers/{name}/account", tag = "accounts", request_body = PastedToken, responses((status = OK, body = Revised<Account>)))]
async fn connect_account(
    viewer: Viewer,
    Path(name): Path<String>,
    Body(token): Body<PastedToken>,
) -> Reply<Account> {
    let server = personal_server(&viewer.view, viewer.member.id, &name)?;
    viewer.gateway.catalog.connect_with_token(viewer.command(), server, viewer.actor, token).await?;
    account(&viewer, &viewer.gateway.view(), &name)
}

/// Disconnect the caller's account, and destroy its stored secret
#[utoipa::path(delete, path = "/servers/{name}/account", tag = "accounts", responses((status = OK, body = Revised<Removed>)))]
async fn disconnect_account(viewer: Viewer, Path(name): Path<String>) -> Reply<Removed> {
    removed(&*viewer.command().disconnect_account(&name, viewer.member.id).await?)
}

/// List the services that can be added by name, with what each one needs
#[utoipa::path(get, path = "/presets", tag = "servers", responses((status = OK, body = Items<Offered>)))]
async fn list_presets(viewer: Viewer) -> Listed<Offered> {
    let callback_url = format!("{}{CALLBACK_PATH}", viewer.gateway.public_url);
    listed(PRESETS.iter().map(|preset| Offered { preset, callback_url: callback_url.clone() }).collect())
}

fn account(viewer: &Viewer, view: &ControlView, name: &str) -> Reply<Account> {
    Ok(Revised {
        value: describe(viewer, personal_server(view, viewer.member.id, name)?),
        revision: view.revision,
    })
}

fn describe(viewer: &Viewer, server: &Server) -> Account {
    let (gateway, member) = (&viewer.gateway, viewer.member.id);
    Account {
        server: server.name.clone(),
        status: AccountStatus::of(server.accounts.get(&member)),
        error: gateway.catalog.account_status(server, member).error,
        link: connect_link(gateway, server, member),
    }
}
