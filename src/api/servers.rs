//! `/servers`

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, timeout};
use toolgate_events::{
    Digest, ProjectName, ServerName, ToolName,
    control::{AuthKind, Permission, Scope, ScopeSchema},
};
use toolgate_projections::control::{self, Standing};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    dry_run::{Mode, Outcome, Preview, Rehearsable},
    extract::{Admin, Body, Path, Viewer},
    reply::{Items, Listed, Removed, Reply, Revised, created, listed, removed},
};
use crate::{
    accounts::AccountStatus,
    catalog::{Address, Connection, ListingStatus, Transport},
    commands::{
        Command, CommandError, Committed,
        servers::{Acceptance, NewServer, ServerChange, find},
    },
    http::Problem,
};

/// How long a command waits for a new connection's tools. After that the listing goes on by itself.
const FIRST_LISTING_WAIT: Duration = Duration::from_secs(8);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_servers, add_server))
        .routes(routes!(get_server, update_server, replace_server, remove_server))
        .routes(routes!(refresh_server))
        .routes(routes!(accept_definitions))
}

#[derive(Serialize, ToSchema)]
pub struct Server {
    pub name: ServerName,
    pub description: String,
    pub status: Status,
    /// The caller's own account, at a personal server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountStatus>,
    /// For a member, only the tools that they may call.
    pub tools: Vec<ToolSummary>,
    #[serde(flatten)]
    pub setup: Option<Setup>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The first listing since the gateway started, or since the connection changed, is under way.
    Listing,
    Ready,
    /// The last listing failed.
    Failing,
}

/// What only admins and auditors see.
#[derive(Serialize, ToSchema)]
pub struct Setup {
    /// Without its query, which can hold a secret. An auditor sees only its origin.
    pub url: Option<String>,
    pub transport: Option<Transport>,
    /// For admins only, and without its arguments, which can hold a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The names of the command's variables, for admins only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<Vec<String>>,
    pub auth: AuthSummary,
    #[schema(value_type = ScopeSchema)]
    pub projects: Scope<ProjectName>,
    #[schema(value_type = ScopeSchema)]
    pub allow: Scope<ToolName>,
    pub resources: bool,
    pub prompts: bool,
    /// Names on the allow-list that the server does not list.
    pub unlisted: Vec<ToolName>,
    #[serde(flatten)]
    pub listing: ListingStatus,
}

#[derive(Serialize, ToSchema)]
pub struct AuthSummary {
    #[serde(rename = "type")]
    kind: AuthKind,
}

#[derive(Serialize, ToSchema)]
pub struct ToolSummary {
    pub name: ToolName,
    pub status: Standing,
    pub digest: Digest,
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

/// The server's tools that the viewer may see; not found, if they may not see the server.
pub(super) fn visible_tools<'a>(
    viewer: &'a Viewer,
    server: &'a Arc<control::Server>,
) -> Result<Vec<&'a control::Tool>, Problem> {
    if viewer.sees_all() {
        return Ok(server.tools.values().collect());
    }
    let reach = viewer.caller().reach(server).map_err(|_| Problem::not_found("server"))?;
    Ok(reach.permits().map(|permit| &reach.listing()[&permit.definition().name]).collect())
}

pub async fn describe_once_listed(
    admin: &Viewer,
    server: &Arc<control::Server>,
    since: Instant,
) -> Reply<Server> {
    // The command has taken effect either way, and the server's status tells how the listing went.
    let _ =
        timeout(FIRST_LISTING_WAIT, admin.gateway.catalog.refresh(server, since, Some(admin.actor))).await;
    describe(admin, find(&admin.gateway.view(), &server.name).unwrap_or(server)).await
}

pub async fn describe(viewer: &Viewer, server: &Arc<control::Server>) -> Reply<Server> {
    let tools = visible_tools(viewer, server)?.into_iter().map(ToolSummary::from).collect();
    let catalog = &viewer.gateway.catalog;
    let listing = catalog.status(server).await;
    let status = match (&listing.error, listing.listed_at) {
        (Some(_), _) => Status::Failing,
        (None, Some(_)) => Status::Ready,
        (None, None) if server.is_personal() => Status::Ready,
        (None, None) => Status::Listing,
    };
    let setup = if viewer.sees_all() { Some(setup(viewer, server, listing).await?) } else { None };
    let value = Server {
        name: server.name.clone(),
        description: catalog.description(server).await?,
        status,
        account: server.is_personal().then(|| AccountStatus::of(server.accounts.get(&viewer.member.id))),
        tools,
        setup,
    };
    Ok(Revised { value, revision: server.revision })
}

async fn setup(viewer: &Viewer, server: &control::Server, listing: ListingStatus) -> Result<Setup, Problem> {
    let config = server.config.clone();
    let connection = viewer.gateway.log.vault().get::<Connection>(config.connection).await?;
    let address = connection.as_ref().map(|connection| &connection.address);
    let transport = address.map(Address::transport);
    let shown = address.filter(|_| viewer.member.has(Permission::Admin));
    let url = shown.and_then(|address| address.url()?.split(['?', '#']).next());
    let program = shown.and_then(Address::program);
    Ok(Setup {
        url: (transport != Some(Transport::Stdio)).then(|| url.map_or(config.origin, Into::into)),
        transport,
        command: program.map(|program| program.command.clone()),
        env: program.map(|program| program.env.keys().cloned().collect()),
        auth: AuthSummary { kind: config.auth },
        unlisted: config.allow.named().filter(|name| !server.tools.contains_key(*name)).cloned().collect(),
        projects: config.projects,
        allow: config.allow,
        resources: config.resources,
        prompts: config.prompts,
        listing,
    })
}

impl From<&control::Tool> for ToolSummary {
    fn from(tool: &control::Tool) -> Self {
        Self { name: tool.definition.name.clone(), status: tool.standing, digest: tool.definition.digest }
    }
}
