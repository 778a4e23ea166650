//! Probes for supervisors and load balancers.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::Problem;
use crate::gateway::Gateway;

pub async fn alive() -> Json<Value> {
    Json(json!({"status": "alive"}))
}

/// Ready means that calls can pass. Activity and search gate no call, so their states decide nothing.
pub async fn ready(State(gateway): State<Arc<Gateway>>) -> Result<Json<Value>, Problem> {
    gateway.log.health()?;
    let view = gateway.view();
    let (activity, search) = (gateway.timeline.state(), gateway.index.semantic.status(&view));
    Ok(Json(json!({"status": "ready", "revision": view.revision, "activity": activity, "search": search})))
}
