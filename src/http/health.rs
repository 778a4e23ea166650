//! Probes for supervisors and load balancers.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::Problem;
use crate::gateway::Gateway;

pub async fn alive() -> Json<Value> {
    Json(json!({"status": "alive"}))
}

/// Ready means that calls can pass. Activity gates no call, so its state is reported but decides nothing.
pub async fn ready(State(gateway): State<Arc<Gateway>>) -> Result<Json<Value>, Problem> {
    gateway.log.health()?;
    Ok(Json(
        json!({"status": "ready", "revision": gateway.view().revision, "activity": gateway.timeline.state()}),
    ))
}
