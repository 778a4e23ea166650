//! `/servers`

mod description;

use axum::http::StatusCode;
use futures_util::future::try_join_all;
use tokio::time::Instant;
use utoipa_axum::routes;

pub use self::description::{Server, Status, ToolSummary, describe, describe_once_listed, visible_tools};
use super::{
    Routes,
    dry_run::{Mode, Outcome, Preview, Rehearsable},
    extract::{Admin, Body, Path, Viewer},
    reply::{Items, Listed, Removed, Reply, Revised, created, listed, removed},
};
use crate::{
    commands::{
        Command, CommandError, Committed,
        servers::{Acceptance, NewServer, ServerChange, find},
    },
    http::Problem,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_servers, add_server))
        .routes(routes!(get_server, update_server, replace_server, remove_server))
        .routes(routes!(refresh_server))
        .routes(routes!(accept_definitions))
}

/// List the servers that the caller may see
#[utoipa::path(get, path = "/servers", tag = "servers", responses((status = OK, body = Items<Revised<Server>>)))]
async fn list_servers(viewer: Viewer) -> Listed<Revised<Server>> {
    let visible = viewer.view.servers.values().filter(|server| visible_tools(&viewer, server).is_ok());
    listed(try_join_all(visible.map(|server| describe(&viewer, server))).await?)
}

/// Add a server and list its tools
#[utoipa::path(post, path = "/servers", tag = "servers", params(Mode), request_body = NewServer, responses((status = CREATED, body = Revised<Server>), (status = OK, body = Preview)))]
async fn add_server(
    Rehearsable(admin, mode): Rehearsable,
    Body(new): Body<NewServer>,
) -> Result<Outcome<(StatusCode, Revised<Server>)>, Problem> {
    let (name, began, permitted) = (new.name.clone(), Instant::now(), admin.gateway.settings.permitted());
    if mode.dry_run {
        return mode.rehearse(&admin, &name, |command| command.add_server(new, permitted)).await;
    }
    let view = admin.command().add_server(new, permitted).await?;
    created(describe_once_listed(&admin, find(&view, &name)?, began).await?).map(Outcome::Done)
}

/// Read a server
#[utoipa::path(get, path = "/servers/{name}", tag = "servers", responses((status = OK, body = Revised<Server>)))]
async fn get_server(viewer: Viewer, Path(name): Path<String>) -> Reply<Server> {
    describe(&viewer, find(&viewer.view, &name)?).await
}

/// Change a server
#[utoipa::path(patch, path = "/servers/{name}", tag = "servers", params(Mode), request_body = ServerChange, responses((status = OK, body = Revised<Server>)))]
async fn update_server(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
    Body(change): Body<ServerChange>,
) -> Result<Outcome<Revised<Server>>, Problem> {
    let permitted = admin.gateway.settings.permitted();
    change_server(&admin, mode, &name, |command| command.update_server(&name, change, permitted)).await
}

/// Replace a server's settings, putting those that are left out back to their defaults
#[utoipa::path(put, path = "/servers/{name}", tag = "servers", params(Mode), request_body = NewServer, responses((status = OK, body = Revised<Server>)))]
async fn replace_server(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
    Body(new): Body<NewServer>,
) -> Result<Outcome<Revised<Server>>, Problem> {
    if *new.name != *name {
        return Err(CommandError::Invalid("name: a server cannot be renamed".into()).into());
    }
    let permitted = admin.gateway.settings.permitted();
    change_server(&admin, mode, &name, |command| command.replace_server(new, permitted)).await
}

async fn change_server<F: Future<Output = Committed>>(
    admin: &Viewer,
    mode: Mode,
    name: &str,
    run: impl FnOnce(Command) -> F,
) -> Result<Outcome<Revised<Server>>, Problem> {
    if mode.dry_run {
        return mode.rehearse(admin, name, run).await;
    }
    let (old_connection, began) = (find(&admin.view, name)?.config.connection, Instant::now());
    let view = run(admin.command()).await?;
    let reply = match find(&view, name)? {
        server if server.config.connection == old_connection => describe(admin, server).await,
        server => describe_once_listed(admin, server, began).await,
    };
    reply.map(Outcome::Done)
}

/// Remove a server and erase its credentials
#[utoipa::path(delete, path = "/servers/{name}", tag = "servers", params(Mode), responses((status = OK, body = Revised<Removed>)))]
async fn remove_server(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
) -> Result<Outcome<Revised<Removed>>, Problem> {
    if mode.dry_run {
        return mode.rehearse(&admin, &name, |command| command.remove_server(&name)).await;
    }
    removed(&*admin.command().remove_server(&name).await?).map(Outcome::Done)
}

/// List a server's tools now
#[utoipa::path(post, path = "/servers/{name}/refresh", tag = "servers", responses((status = OK, body = Revised<Server>)))]
pub async fn refresh_server(Admin(admin): Admin, Path(name): Path<String>) -> Reply<Server> {
    let gateway = &admin.gateway;
    gateway.catalog.refresh(find(&admin.view, &name)?, Instant::now(), Some(admin.actor)).await.map_err(
        |error| {
            let detail = format!("the tools could not be listed, and the earlier listing stays: {error}");
            Problem::new(StatusCode::BAD_GATEWAY, "listing_failed", detail)
        },
    )?;
    describe(&admin, find(&gateway.view(), &name)?).await
}

/// Accept the changed definitions of held tools
#[utoipa::path(post, path = "/servers/{name}/accept", tag = "servers", request_body = Acceptance, responses((status = OK, body = Revised<Server>)))]
async fn accept_definitions(
    Admin(admin): Admin,
    Path(name): Path<String>,
    Body(acceptance): Body<Acceptance>,
) -> Reply<Server> {
    let view = admin.command().accept_definitions(&name, acceptance).await?;
    describe(&admin, find(&view, &name)?).await
}
