//! `/metrics`. It names every server, so it is for those who may see them all.

use axum::{http::header, response::IntoResponse};

use super::extract::Viewer;
use crate::{http::Problem, telemetry};

pub async fn metrics(viewer: Viewer) -> Result<impl IntoResponse, Problem> {
    viewer.require_auditor()?;
    let text = telemetry::scrape(&viewer.gateway).await.expect("the metrics' names are constant and valid");
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
