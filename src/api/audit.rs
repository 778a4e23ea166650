//! `/audit`

use axum::{
    Json,
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::{Digest, MemberId, ProjectName, RequestId, ServerName, Timestamp, control::Role, now};
use toolgate_projections::activity::{ActivityItem, ActivityQuery, Visibility};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Admin, Path, Query, Viewer},
};
use crate::{
    audit::{
        export::{Period, export},
        history::{History, Subject},
        past::definition_of,
        rebuild::{Rebuilt, rebuild},
    },
    commands::CommandError,
    http::{Expendable, Problem},
    timeline::TimelineError,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_audit_key))
        .routes(routes!(export_log))
        .routes(routes!(get_history))
        .routes(routes!(get_past_call))
        .routes(routes!(replay_log))
}

#[derive(Serialize, ToSchema)]
struct AuditKey {
    /// An Ed25519 public key, in base64url.
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    /// Leave out the seals' ranges that end before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    since: Option<Timestamp>,
    /// Leave out the ranges that begin at this time or later.
    #[param(value_type = Option<String>, format = DateTime)]
    until: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Whose {
    #[param(value_type = Option<String>)]
    server: Option<ServerName>,
    #[param(value_type = Option<String>, format = Uuid)]
    member: Option<MemberId>,
    #[param(value_type = Option<String>)]
    project: Option<ProjectName>,
    /// Only entries before this revision.
    before: Option<u64>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct PastCall {
    #[serde(flatten)]
    call: ActivityItem,
    digest: Option<Digest>,
    /// The MCP tool that the agent was shown. Null if the rules did not offer it to the caller.
    #[schema(value_type = Option<Object>)]
    definition: Option<Box<RawValue>>,
}

/// Read the public key that checks an export
#[utoipa::path(get, path = "/audit/key", tag = "audit", responses((status = OK, body = AuditKey)))]
async fn get_audit_key(viewer: Viewer) -> Result<Json<AuditKey>, Problem> {
    viewer.require_auditor()?;
    Ok(Json(AuditKey { key: viewer.gateway.log.public_key().to_string() }))
}

/// Seal the log up to its head, and export it as JSON Lines
#[utoipa::path(get, path = "/audit/export", tag = "audit", params(Bounds), responses((status = OK, body = String, content_type = "application/jsonl")))]
pub async fn export_log(
    viewer: Viewer,
    Query(Bounds { since, until }): Query<Bounds>,
) -> Result<Response, Problem> {
    viewer.require_auditor()?;
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(invalid("since must be before until"));
    }
    let lines = export(viewer.gateway.log.clone(), Period { since, until }).await?;
    Ok((Expendable, [(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response())
}

/// List the changes to one server, member or project, newest first
#[utoipa::path(get, path = "/audit/history", tag = "audit", params(Whose), responses((status = OK, body = History)))]
async fn get_history(viewer: Viewer, Query(whose): Query<Whose>) -> Result<Json<History>, Problem> {
    viewer.require_auditor()?;
    let subject = match (whose.server, whose.member, whose.project) {
        (Some(server), None, None) => Subject::Server(server),
        (None, Some(member), None) => Subject::Member(member),
        (None, None, Some(project)) => Subject::Project(project),
        _ => return Err(invalid("give one of server, member and project")),
    };
    let limit @ 1..=1000 = whose.limit.unwrap_or(100) else {
        return Err(invalid("limit: expected a whole number from 1 to 1000"));
    };
    let history = viewer.gateway.historian.history(&subject, whose.before.unwrap_or(u64::MAX), limit).await?;
    if history.items.is_empty() && whose.before.is_none() {
        return Err(Problem::not_found("server, member or project, and there never was"));
    }
    Ok(Json(history))
}

/// Read a past call with the definition that its agent saw
#[utoipa::path(get, path = "/audit/calls/{id}", tag = "audit", responses((status = OK, body = PastCall)))]
async fn get_past_call(viewer: Viewer, Path(id): Path<RequestId>) -> Result<Json<PastCall>, Problem> {
    let mut reader = viewer.member.clone();
    // An export shows an auditor every call, whichever projects they are in.
    if viewer.sees_all() {
        reader.config.permissions = Role::Admin.permissions();
    }
    let query = ActivityQuery { request_id: Some(id), ..ActivityQuery::default() };
    let store = viewer.gateway.timeline.current().await?;
    let page = store.page(&Visibility::of(&reader, &viewer.view, now()), &query).await;
    let call = page.map_err(TimelineError::from)?.items.pop().ok_or_else(|| Problem::not_found("call"))?;
    let seen = definition_of(&viewer.gateway.log, &call).await?;
    let (digest, definition) = seen.map(|seen| (seen.digest, seen.raw.clone())).unzip();
    Ok(Json(PastCall { call, digest, definition }))
}

/// Rebuild every projection from the log
#[utoipa::path(post, path = "/audit/replay", tag = "audit", responses((status = OK, body = Rebuilt)))]
async fn replay_log(Admin(admin): Admin) -> Result<Json<Rebuilt>, Problem> {
    rebuild(&admin.gateway).await.map(Json)
}

fn invalid(why: &str) -> Problem {
    CommandError::Invalid(why.into()).into()
}
