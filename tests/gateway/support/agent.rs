//! A bare MCP client, which shows the tests exactly what was sent back.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::api::{HTTP, Reply};

#[derive(Clone)]
pub struct Agent {
    pub endpoint: String,
    pub token: String,
    pub session: String,
}

impl Agent {
    pub async fn connect(gateway_url: &str, token: &str) -> Self {
        let endpoint = format!("{gateway_url}/mcp");
        let client = json!({"name": "test", "version": "0"});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let reply =
            Reply::to(HTTP.post(&endpoint).bearer_auth(token).body(message("initialize", params))).await;
        reply.ok();
        Self { endpoint, token: token.into(), session: reply.header("mcp-session-id").into() }
    }

    /// A request with this agent's token and session.
    pub fn request(&self, method: Method) -> RequestBuilder {
        HTTP.request(method, &self.endpoint).bearer_auth(&self.token).header("mcp-session-id", &self.session)
    }

    pub async fn send(&self, body: String) -> Reply {
        Reply::to(self.request(Method::POST).body(body)).await
    }

    pub async fn helper(&self, name: &str, arguments: Value) -> Reply {
        self.send(tool_call(name, arguments)).await
    }

    /// The actions that a search returns.
    pub async fn search(&self, arguments: Value) -> Vec<Value> {
        serde_json::from_value(self.helper("search_tools", arguments).await.text_block()["actions"].take())
            .unwrap()
    }

    /// Looks an action up by name, which must find it.
    pub async fn select(&self, action: &str) {
        let found = self.search(json!({"name": action})).await;
        assert!(found.iter().any(|found| found["name"] == action), "{action} is not in {found:?}");
    }

    pub async fn execute(&self, action: &str, arguments: Value) -> Reply {
        self.send(execution(action, arguments)).await
    }
}

/// The parts are JSON values, or JSON text to be sent as it is.
pub fn message(method: &str, params: impl ToString) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{}}}"#, params.to_string())
}

pub fn tool_call(name: &str, arguments: impl ToString) -> String {
    message("tools/call", format!(r#"{{"name":{},"arguments":{}}}"#, json!(name), arguments.to_string()))
}

pub fn execution(action: &str, arguments: impl ToString) -> String {
    tool_call(
        "execute_tool",
        format!(r#"{{"name":{},"arguments":{}}}"#, json!(action), arguments.to_string()),
    )
}

impl Reply {
    /// The JSON in a tool result's first text block.
    #[track_caller]
    pub fn text_block(&self) -> Value {
        let text = self.ok()["result"]["content"][0]["text"].take();
        text.as_str()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_else(|| panic!("no JSON text: {self:?}"))
    }

    /// `ok`, the gateway's refusal code, or `error` for an upstream's own failure.
    #[track_caller]
    pub fn verdict(&self) -> String {
        let result = self.ok()["result"].take();
        assert!(result.is_object(), "{self:?}");
        if result["isError"] != true {
            return "ok".into();
        }
        let refusal =
            result["content"][0]["text"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        refusal.as_ref().and_then(|refusal| refusal["error"].as_str()).unwrap_or("error").into()
    }
}
