//! Checks on errors, and short forms of tools and replies.

use serde_json::{Value, json};

use super::{api::Reply, upstream::Tool};

impl Reply {
    /// Checks an API error, whose detail must hold `cause`.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, code: &str, cause: &str) {
        let problem = self.json();
        assert_eq!(
            (self.status, &problem["status"], &problem["code"]),
            (status, &json!(status), &json!(code)),
            "{self:?}"
        );
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{cause} is not in {self:?}");
    }

    /// Checks a JSON-RPC error, whose message must hold `cause`.
    #[track_caller]
    pub fn assert_rpc_error(&self, status: u16, code: i32, cause: &str) {
        let error = &self.json()["error"];
        assert_eq!((self.status, &error["code"]), (status, &json!(code)), "{self:?}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{cause} is not in {self:?}");
    }

    /// Checks a helper's refusal, whose message must hold `cause`.
    #[track_caller]
    pub fn assert_refusal(&self, code: &str, cause: &str) {
        assert_eq!(self.verdict(), code, "{self:?}");
        assert!(self.text_block()["message"].as_str().unwrap().contains(cause), "{cause} is not in {self:?}");
    }
}

/// One text field of each item.
pub fn column<'a>(items: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<String> {
    items.into_iter().map(|item| item[field].as_str().unwrap_or("-").to_owned()).collect()
}

/// Each tool of a server, as `name status`.
pub fn standings(server: &Value) -> Vec<String> {
    let tools = server["tools"].as_array().unwrap();
    column(tools, "name")
        .iter()
        .zip(column(tools, "status"))
        .map(|(name, status)| format!("{name} {status}"))
        .collect()
}

/// An echoing tool that takes any object.
pub fn described(name: &str, description: &str) -> Tool {
    Tool::defined(json!({"name": name, "description": description, "inputSchema": {"type": "object"}}))
}
