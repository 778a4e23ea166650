//! `/servers/{name}/invocations`

use axum::{Json, http::StatusCode};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Path, Viewer},
    servers::visible_tools,
};
use crate::{agent::Invocations, commands::servers::find, http::Problem};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_invocations))
}

/// List the latest invocations of a server that is a hosted agent
#[utoipa::path(get, path = "/servers/{name}/invocations", tag = "servers", responses((status = OK, body = Invocations)))]
pub async fn list_invocations(
    viewer: Viewer,
    Path(name): Path<String>,
) -> Result<Json<Invocations>, Problem> {
    let server = find(&viewer.view, &name)?;
    visible_tools(&viewer, server)?;
    if !viewer.sees_all() {
        let detail =
            "an agent's history holds every caller's invocations, so only admins and auditors see it";
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
    }
    viewer.gateway.catalog.invocations(server).await.map(Json)
}
