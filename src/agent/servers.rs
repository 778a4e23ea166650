//! The MCP servers of `AGENT_MCP_SERVERS`, each under one session that all runs share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use futures_util::future::join_all;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use toolgate_events::activity::Cause;

use super::{Error, Tool, ToolResult, executor, settings};
use crate::{
    formats::{Variables, agent_servers::AgentServer},
    json,
    upstream::{CallOptions, Connector, Endpoint, Target, Upstream, check_header, check_url},
};

const VARIABLE: &str = "AGENT_MCP_SERVERS";

pub struct Servers(Vec<Arc<Server>>);

pub struct Server {
    name: String,
    upstream: Upstream,
    /// From the last listing. A schema says which arguments also travel as headers.
    schemas: Mutex<HashMap<String, Arc<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    description: Option<String>,
    input_schema: Option<Box<RawValue>>,
}

impl Servers {
    pub fn read(variables: &mut Variables, call_timeout: Duration) -> Result<Self, Error> {
        let Ok(text) = variables.get(VARIABLE) else { return Ok(Self(Vec::new())) };
        Self::parse(&text, variables, call_timeout).map_err(|cause| Error::about(VARIABLE, cause))
    }

    fn parse(text: &str, variables: &mut Variables, call_timeout: Duration) -> anyhow::Result<Self> {
        // Read as any JSON first, since a complaint about the type would quote the text.
        let items: Value = serde_json::from_str(text).context("it is not JSON")?;
        let items = items.as_array().context("expected an array of {name, url, token_env?, transport?}")?;
        let connector = Connector::new(settings::limits(call_timeout))?.preferring_sessions();
        let mut servers = Vec::<Arc<Server>>::new();
        for (number, item) in (1..).zip(items) {
            let server = Server::read(item, variables, &connector).context(format!("server {number}"))?;
            ensure!(servers.iter().all(|other| other.name != server.name), "two are named {}", server.name);
            servers.push(server.into());
        }
        Ok(Self(servers))
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Server>, Error> {
        self.0.iter().find(|server| server.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|server| &server.name).collect();
            Error::new(format_args!("{VARIABLE} has no server of that name; it has {names:?}"))
        })
    }

    pub async fn list_all(&self) -> Vec<Tool> {
        let listings = join_all(self.0.iter().map(|server| server.list())).await.into_iter();
        let warn = |error: &Error| tracing::warn!("tools are left out: {error}");
        listings.flat_map(|listing| listing.inspect_err(warn).unwrap_or_default()).collect()
    }
}

impl Server {
    fn read(item: &Value, variables: &mut Variables, connector: &Connector) -> anyhow::Result<Self> {
        let AgentServer { name, url, transport, token } = AgentServer::read(item, variables)?;
        let url =
            check_url(&url, settings::allows_insecure(variables)).map_err(|cause| anyhow!("{cause}"))?;
        let bearer = token.map(|token| format!("Bearer {}", token.expose_secret().trim()));
        let headers =
            bearer.map(|bearer| check_header("authorization", &bearer)).transpose()?.into_iter().collect();
        let target = if transport == "sse" { Target::Sse } else { Target::Http };
        Ok(Self {
            name,
            upstream: connector.connect(target(Endpoint { url, headers })),
            schemas: Mutex::default(),
        })
    }

    pub async fn list(&self) -> Result<Vec<Tool>, Error> {
        let listing = self.upstream.list_tools().await.map_err(|cause| Error::about(&self.name, cause))?;
        let tools: Vec<_> = listing.iter().filter_map(|definition| self.tool(definition)).collect();
        if tools.len() < listing.len() {
            tracing::warn!("{}: {} malformed tools are left out", self.name, listing.len() - tools.len());
        }
        let schemas = tools.iter().map(|tool| (tool.name.clone(), tool.input_schema.clone().into()));
        *self.schemas.lock() = schemas.collect();
        Ok(tools)
    }

    fn tool(&self, definition: &RawValue) -> Option<Tool> {
        let Listed { name, description, input_schema } = serde_json::from_str(definition.get()).ok()?;
        Some(Tool {
            name,
            description: description.unwrap_or_default(),
            input_schema: input_schema.unwrap_or_else(super::tool::any_object),
            server: Some(self.name.clone()),
            function: None,
        })
    }

    pub async fn call(&self, name: &str, arguments: &RawValue) -> ToolResult {
        if !self.schemas.lock().contains_key(name) {
            // If the listing fails, the call says why.
            drop(self.list().await);
        }
        let (schema, session) = (self.schemas.lock().get(name).cloned(), executor::session_header());
        let schema = schema.as_deref().unwrap_or(json::literal("{}"));
        let send = || {
            let options = CallOptions { header: session.as_ref(), ..CallOptions::default() };
            self.upstream.call_tool(name, schema, arguments, options)
        };
        let sent = match send().await {
            // The server has restarted, and provably ran nothing.
            Err(error) if error.cause() == Cause::SessionRefused => send().await,
            sent => sent,
        };
        sent.map_or_else(|error| ToolResult::of_failure(&error), |reply| ToolResult::of_reply(&reply))
    }
}
