//! `/sessions`

use axum::Json;
use toolgate_events::CorrelationId;
use toolgate_projections::activity::{SessionPage, SessionQuery};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Path, Query, Viewer},
};
use crate::{
    http::Problem,
    models::sessions::{self, SessionDetail},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_sessions)).routes(routes!(get_session))
}

/// List the sessions that the caller may see, with their totals
#[utoipa::path(get, path = "/sessions", tag = "activity", params(SessionQuery), responses((status = OK, body = SessionPage)))]
async fn list_sessions(
    viewer: Viewer,
    Query(query): Query<SessionQuery>,
) -> Result<Json<SessionPage>, Problem> {
    Ok(Json(sessions::list(&viewer.gateway.timeline, &viewer.visibility(), &query).await?))
}

/// Read a session's totals, and a page of its steps
#[utoipa::path(get, path = "/sessions/{id}", tag = "activity", params(SessionQuery), responses((status = OK, body = SessionDetail)))]
async fn get_session(
    viewer: Viewer,
    Path(id): Path<CorrelationId>,
    Query(query): Query<SessionQuery>,
) -> Result<Json<SessionDetail>, Problem> {
    sessions::show(&viewer.gateway.timeline, &viewer.visibility(), id, query).await.map(Json)
}
