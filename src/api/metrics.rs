//! `/metrics`. It names every server, so it is for those who may see them all.

use axum::{http::header, response::IntoResponse};
use toolgate_events::control::Permission;

use super::extract::Viewer;
use crate::{commands::CommandError, http::Problem, telemetry};

pub async fn metrics(viewer: Viewer) -> Result<impl IntoResponse, Problem> {
    if !viewer.sees_all() {
        return Err(CommandError::Forbidden(Permission::AuditRead).into());
    }
    let text = telemetry::scrape(&viewer.gateway).await.expect("the metrics' names are constant and valid");
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
