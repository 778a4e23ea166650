//! The parts of MCP that do not depend on which tools are offered.

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::jsonrpc::{Answer, Request};
use crate::{calls::Refusal, http::Problem, json};

/// Newest first.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
/// The only revision with batches, and the only one whose clients send no version header.
const BATCHING_VERSION: &str = "2025-03-26";

#[derive(Deserialize)]
pub struct ToolCall {
    pub name: String,
    arguments: Option<Box<RawValue>>,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    progress_token: Option<Box<RawValue>>,
}

impl ToolCall {
    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Refusal> {
        serde_json::from_str(self.arguments.as_deref().map_or("{}", RawValue::get)).map_err(|error| {
            Refusal::invalid_arguments(format_args!("{}: {:.300}", self.name, error.to_string()))
        })
    }

    pub fn progress_token(&self) -> Option<&RawValue> {
        self.meta.as_ref()?.progress_token.as_deref()
    }
}

pub fn check_version(headers: &HeaderMap, is_batch: bool) -> Result<(), Problem> {
    let version =
        headers.get("mcp-protocol-version").map_or(BATCHING_VERSION.as_bytes(), |version| version.as_bytes());
    if !VERSIONS.iter().any(|known| known.as_bytes() == version) {
        let detail = format!("MCP-Protocol-Version must be one of {}", VERSIONS.join(", "));
        Err(Problem::bad_request("unsupported_version", detail))
    } else if is_batch && version != BATCHING_VERSION.as_bytes() {
        Err(Problem::bad_request("invalid_request", format_args!("only MCP {BATCHING_VERSION} has batches")))
    } else {
        Ok(())
    }
}

pub fn initialize(request: &Request) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        protocol_version: String,
    }
    let asked = request.params::<Params>()?.protocol_version;
    Ok(json::raw(&json!({
        "protocolVersion": VERSIONS.into_iter().find(|known| *known == asked).unwrap_or(VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "toolgate", "version": env!("CARGO_PKG_VERSION")},
    })))
}

/// A tool result of one text block that holds `value` as compact JSON.
pub fn text_result(value: &impl Serialize) -> Box<RawValue> {
    json::raw(&json!({"content": [{"type": "text", "text": json::raw(value).get()}]}))
}

pub fn refusal_result(refusal: &Refusal) -> Box<RawValue> {
    json::raw(&json!({"content": [{"type": "text", "text": json::raw(refusal).get()}], "isError": true}))
}
