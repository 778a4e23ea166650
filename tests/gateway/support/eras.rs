//! Bare clients for any MCP endpoint: one of 2026-07-28, and a reader of event streams.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{
    agent::{Agent, message},
    api::{HTTP, Reply},
    gateway::TestGateway,
    scene::Scene,
    upstream::{FixtureUpstream, MODERN, Tool},
    wait::within_deadline,
};

pub const LEGACY: &str = "2025-11-25";

/// A client of 2026-07-28 that takes questions.
#[derive(Clone)]
pub struct Modern {
    pub endpoint: String,
    pub token: String,
}

impl Modern {
    pub fn request(&self, method: &str, mut params: Value) -> RequestBuilder {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
        let mut request = HTTP.post(&self.endpoint).bearer_auth(&self.token);
        if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
            request = request.header("mcp-name", name);
        }
        request
            .header("mcp-protocol-version", MODERN)
            .header("mcp-method", method)
            .body(message(method, params))
    }

    pub async fn ask(&self, method: &str, params: Value) -> Reply {
        Reply::to(self.request(method, params)).await
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Reply {
        self.ask("tools/call", json!({"name": name, "arguments": arguments})).await
    }
}

impl Agent {
    /// A client of 2026-07-28 with this agent's token.
    pub fn modern(&self, suffix: &str) -> Modern {
        Modern { endpoint: format!("{}{suffix}", self.endpoint), token: self.token.clone() }
    }

    /// A new session at `/mcp` plus `suffix`, which takes questions.
    pub async fn at(&self, suffix: &str) -> Self {
        let endpoint = format!("{}{suffix}", self.endpoint);
        let params = json!({"protocolVersion": LEGACY, "capabilities": {"elicitation": {}}});
        let reply =
            Reply::to(HTTP.post(&endpoint).bearer_auth(&self.token).body(message("initialize", params)))
                .await;
        Self { endpoint, token: self.token.clone(), session: reply.header("mcp-session-id").into() }
    }

    pub async fn listen(&self) -> Events {
        Events::of(self.request(Method::GET)).await
    }
}

impl Scene {
    /// The upstream speaks this version.
    pub async fn speaking(version: &'static str, tools: impl IntoIterator<Item = Tool>) -> Self {
        let (gateway, upstream) = tokio::join!(TestGateway::start(), FixtureUpstream::start(tools));
        upstream.configure(|settings| settings.version = version);
        gateway.add_server("fixture", &upstream).await;
        Self { admin: gateway.admin(), agent: gateway.agent().await, gateway, upstream }
    }
}

pub struct Events {
    response: reqwest::Response,
    unread: String,
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.header("accept", "text/event-stream").send().await.unwrap();
        assert_eq!(response.status(), 200);
        Self { response, unread: String::new() }
    }

    /// The next message, or null at the end of the stream.
    pub async fn next(&mut self) -> Value {
        within_deadline("an event", async {
            loop {
                while let Some(end) = self.unread.find('\n') {
                    let line: String = self.unread.drain(..=end).collect();
                    if let Some(data) = line.strip_prefix("data:") {
                        return serde_json::from_str(data).unwrap();
                    }
                }
                let Some(chunk) = self.response.chunk().await.unwrap() else { return Value::Null };
                self.unread += str::from_utf8(&chunk).unwrap();
            }
        })
        .await
    }
}
