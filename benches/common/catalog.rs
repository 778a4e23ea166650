//! Catalogs from files, and a gateway that serves one.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::support::{
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
};

#[derive(Deserialize)]
pub struct Catalog {
    pub servers: Vec<Server>,
}

#[derive(Deserialize)]
pub struct Server {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub tools: Vec<Value>,
}

impl Catalog {
    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&read(path)?).with_context(|| format!("{} is no catalog", path.display()))
    }

    /// Each tool, after its action's name.
    pub fn actions(&self) -> impl Iterator<Item = (String, &Value)> {
        self.servers.iter().flat_map(|server| {
            server.tools.iter().map(|tool| (format!("{}.{}", server.name, text(&tool["name"])), tool))
        })
    }
}

impl Server {
    /// The upstream must be kept for as long as the gateway runs.
    pub async fn add_to(&self, gateway: &TestGateway) -> Result<FixtureUpstream> {
        let upstream = FixtureUpstream::start(self.tools.iter().cloned().map(Tool::defined)).await;
        let mut server = json!({"name": self.name, "url": upstream.url(), "projects": "all", "allow": "all"});
        if !self.description.is_empty() {
            server["description"] = json!(self.description);
        }
        let reply = gateway.admin().post("/servers", server).await;
        ensure!(reply.json()["status"] == "ready", "cannot add {}: {}", self.name, reply.text);
        Ok(upstream)
    }
}

pub async fn serve(servers: &[Server], gateway: &TestGateway) -> Result<Vec<FixtureUpstream>> {
    let mut upstreams = Vec::new();
    for server in servers {
        upstreams.push(server.add_to(gateway).await?);
    }
    gateway.wait_for_hybrid_search().await;
    Ok(upstreams)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
