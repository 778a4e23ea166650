//! A server as one viewer may see it.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::{Instant, timeout};
use toolgate_events::{
    Digest, ProjectName, ServerName, ToolName,
    control::{AuthKind, Permission, Scope, ScopeSchema},
};
use toolgate_projections::control::{self, Standing};
use utoipa::ToSchema;

use crate::{
    accounts::AccountStatus,
    api::{
        Viewer,
        reply::{Reply, Revised},
    },
    catalog::{Address, Connection, ListingStatus, Transport},
    commands::servers::find,
    http::Problem,
};

/// How long a command waits for a new connection's tools. After that the listing goes on by itself.
const FIRST_LISTING_WAIT: Duration = Duration::from_secs(8);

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

/// The server's tools that the viewer may see; not found, if they may not see the server.
pub fn visible_tools<'a>(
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
