//! Which era of MCP a request belongs to, and what 2026-07-28 demands of its headers.

use std::borrow::Cow;

use axum::http::{HeaderMap, HeaderValue};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{Request, RpcError};

/// Newest first.
pub const VERSIONS: [&str; 4] = [MODERN, "2025-11-25", "2025-06-18", BATCHING];
pub const LEGACY: &[&str] = VERSIONS.split_at(1).1;
const MODERN: &str = "2026-07-28";
/// The only revision with batches, and the only one whose clients send no version header.
const BATCHING: &str = "2025-03-26";
const VERSION_HEADER: &str = "mcp-protocol-version";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// Up to 2025-11-25: a handshake, then a session.
    Legacy,
    /// 2026-07-28: each request stands alone.
    Modern,
}

/// The parameters that several methods share, read in one pass.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fields {
    pub name: Option<String>,
    pub uri: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    pub input_responses: Option<Box<RawValue>>,
    pub request_state: Option<Box<RawValue>>,
    #[serde(rename = "_meta")]
    pub(super) meta: Option<Meta>,
}

#[derive(Default, Deserialize)]
pub(super) struct Meta {
    pub traceparent: Option<Box<RawValue>>,
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Box<RawValue>>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Default, Deserialize)]
pub(super) struct Capabilities {
    pub elicitation: Option<Box<RawValue>>,
}

impl Era {
    /// For a message that names no version in its body.
    pub(super) fn of_headers(headers: &HeaderMap) -> Result<Self, RpcError> {
        match version(headers) {
            MODERN => Ok(Self::Modern),
            known if LEGACY.contains(&known) => Ok(Self::Legacy),
            other => Err(RpcError {
                code: RpcError::UNSUPPORTED_VERSION,
                message: format!("MCP-Protocol-Version must be one of {}", VERSIONS.join(", ")),
                data: Some(crate::json::raw(
                    &json!({"supported": VERSIONS, "requested": format!("{other:.100}")}),
                )),
            }),
        }
    }

    pub(super) fn of(headers: &HeaderMap, request: &Request, fields: &Fields) -> Result<Self, RpcError> {
        let meta = fields.meta.as_ref();
        let declared = meta.and_then(|meta| meta.version.as_deref());
        match declared {
            // The handshake is where a legacy client's version is agreed.
            None if request.method == "initialize" => return Ok(Self::Legacy),
            Some(declared) if declared != version(headers) => return Err(mismatch("MCP-Protocol-Version")),
            _ => {}
        }
        if Self::of_headers(headers)? == Self::Legacy {
            return Ok(Self::Legacy);
        }
        if declared.is_none() || meta.is_some_and(|meta| meta.capabilities.is_none()) {
            return Err(RpcError::invalid_params(
                "_meta must hold io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities",
            ));
        }
        check_mirror(headers, "mcp-method", Some(&request.method))?;
        let name = match request.method.as_str() {
            "tools/call" | "prompts/get" => &fields.name,
            "resources/read" => &fields.uri,
            _ => return Ok(Self::Modern),
        };
        check_mirror(headers, "mcp-name", name.as_deref()).map(|()| Self::Modern)
    }
}

pub(super) fn allows_batches(headers: &HeaderMap) -> Result<(), String> {
    if version(headers) == BATCHING { Ok(()) } else { Err(format!("only MCP {BATCHING} has batches")) }
}

/// Checks a header that repeats part of the body, since proxies act on the one and we act on the other.
pub fn check_mirror(headers: &HeaderMap, name: &str, expected: Option<&str>) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).into_iter();
    let value = values.next().map(|value| decode_header(value).ok_or_else(|| mismatch(name))).transpose()?;
    if values.next().is_none() && value.as_deref() == expected { Ok(()) } else { Err(mismatch(name)) }
}

/// The text that a header carries, plainly or in base64.
pub fn decode_header(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

fn version(headers: &HeaderMap) -> &str {
    headers.get(VERSION_HEADER).map_or(BATCHING, |version| version.to_str().unwrap_or_default())
}

fn mismatch(header: &str) -> RpcError {
    RpcError::new(
        RpcError::HEADER_MISMATCH,
        format_args!("the header {header} is missing or differs from the body"),
    )
}
