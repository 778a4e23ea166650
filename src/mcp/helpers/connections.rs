//! `connections`: the services that the caller can use, and whether they answer.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::ServerName;

use super::Conversation;
use crate::{
    calls::Refusal,
    catalog::ListingStatus,
    mcp::protocol::{ToolCall, text_result},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    server: Option<String>,
}

#[derive(Serialize)]
struct Reply<'a> {
    servers: Vec<Service<'a>>,
}

#[derive(Serialize)]
struct Service<'a> {
    name: &'a ServerName,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    status: &'static str,
    actions: usize,
}

impl Conversation {
    pub(in crate::mcp) async fn connections(&self, call: &ToolCall) -> Result<Box<RawValue>, Refusal> {
        let Arguments { server } = call.arguments()?;
        let (catalog, view) = (&self.gateway.catalog, self.gateway.view());
        let mut servers = Vec::new();
        for reach in self.reaches(&view, server.as_deref())? {
            let server = reach.server();
            servers.push(Service {
                name: &server.name,
                description: catalog.description(server).await.map_err(Refusal::not_sent)?,
                status: match catalog.status(server).await {
                    ListingStatus { error: Some(_), .. } => "unavailable",
                    ListingStatus { listed_at: None, .. } => "connecting",
                    _ => "connected",
                },
                actions: reach.permits().count(),
            });
        }
        Ok(text_result(&Reply { servers }))
    }
}
