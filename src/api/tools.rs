//! `/servers/{name}/tools`

use serde::Serialize;
use serde_json::value::RawValue;
use toolgate_projections::control::Standing;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Path, Viewer},
    reply::{Items, Listed, listed},
    servers::{ToolSummary, visible_tools},
};
use crate::commands::servers::find;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tools))
}

#[derive(Serialize, ToSchema)]
struct Tool {
    #[serde(flatten)]
    summary: ToolSummary,
    /// The MCP tool, as the server lists it now.
    #[schema(value_type = Object)]
    definition: Box<RawValue>,
    /// For a held tool, the definition that was allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pinned: Option<Box<RawValue>>,
}

/// List a server's tools with their whole definitions
#[utoipa::path(get, path = "/servers/{name}/tools", tag = "servers", responses((status = OK, body = Items<Tool>)))]
async fn list_tools(viewer: Viewer, Path(name): Path<String>) -> Listed<Tool> {
    let server = find(&viewer.view, &name)?;
    let tools = visible_tools(&viewer, server)?.into_iter().map(|tool| {
        let pin = server.pins.get(&tool.definition.name).filter(|_| tool.standing == Standing::Held);
        Tool {
            summary: tool.into(),
            definition: tool.definition.raw.clone(),
            pinned: pin.map(|pin| pin.raw.clone()),
        }
    });
    listed(tools.collect())
}
