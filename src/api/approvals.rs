//! `/approvals`

use axum::Json;
use serde::{Deserialize, Serialize};
use toolgate_events::ApprovalId;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Path, Query, Viewer},
    reply::{Items, Listed, listed},
};
use crate::{
    http::Problem,
    rules::approvals::{Approval, Status},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_approvals))
        .routes(routes!(show_approval))
        .routes(routes!(approve))
        .routes(routes!(reject))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Filter {
    #[param(inline)]
    status: Option<Status>,
}

#[derive(Serialize, ToSchema)]
struct ShownApproval {
    #[serde(flatten)]
    approval: Approval,
    /// JSON as text, so that no number is rounded. Null unless the approval is pending.
    arguments: Option<String>,
}

/// List recent approvals, newest first: the caller's own, or everyone's for an admin
#[utoipa::path(get, path = "/approvals", tag = "approvals", params(Filter), responses((status = OK, body = Items<Approval>)))]
async fn list_approvals(viewer: Viewer, Query(filter): Query<Filter>) -> Listed<Approval> {
    let mut approvals = viewer.gateway.rules.approvals.list(viewer.actor).await?;
    approvals.retain(|approval| filter.status.is_none_or(|status| status == approval.status));
    listed(approvals)
}

/// Show an approval, with the call's exact arguments
#[utoipa::path(get, path = "/approvals/{id}", tag = "approvals", responses((status = OK, body = ShownApproval)))]
async fn show_approval(viewer: Viewer, Path(id): Path<ApprovalId>) -> Result<Json<ShownApproval>, Problem> {
    let (approval, arguments) = viewer.gateway.rules.approvals.show(viewer.actor, id).await?;
    Ok(Json(ShownApproval { approval, arguments }))
}

/// Let the call pass once, when the agent repeats it
#[utoipa::path(post, path = "/approvals/{id}/approve", tag = "approvals", responses((status = OK, body = Approval)))]
async fn approve(viewer: Viewer, Path(id): Path<ApprovalId>) -> Result<Json<Approval>, Problem> {
    Ok(Json(viewer.gateway.rules.approvals.decide(viewer.actor, id, true).await?))
}

/// Reject the call
#[utoipa::path(post, path = "/approvals/{id}/reject", tag = "approvals", responses((status = OK, body = Approval)))]
async fn reject(viewer: Viewer, Path(id): Path<ApprovalId>) -> Result<Json<Approval>, Problem> {
    Ok(Json(viewer.gateway.rules.approvals.decide(viewer.actor, id, false).await?))
}
