//! What a tool answered, in the forms that a handler, a model and an MCP client take.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::tool::is_object;
use crate::{
    json,
    upstream::{Outcome, UpstreamError, UpstreamResult},
};

pub const MAY_HAVE_RUN: &str = "It may have run, so check before trying again.";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolResult {
    /// The text blocks, one after the other. Any other block leaves a note such as `[image]`.
    pub text: String,
    pub structured: Option<Box<RawValue>>,
    pub is_error: bool,
}

impl ToolResult {
    pub fn error(text: impl ToString) -> Self {
        Self { text: text.to_string(), structured: None, is_error: true }
    }

    /// What a local function returned. A result that it got from another tool passes through.
    pub(super) fn of_value(value: Box<RawValue>) -> Self {
        if is_object(&value) {
            let plain =
                || Self { text: value.get().into(), structured: Some(value.clone()), is_error: false };
            return serde_json::from_str(value.get()).unwrap_or_else(|_| plain());
        }
        let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into());
        Self { text, structured: None, is_error: false }
    }

    pub(super) fn of_reply(reply: &UpstreamResult) -> Self {
        if reply.input_required.is_some() {
            return Self::error("The tool asked for a person's input, which this agent cannot give.");
        }
        Self::of_result(&reply.result)
    }

    /// From the result of a `tools/call`.
    pub(crate) fn of_result(result: &RawValue) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Parts {
            content: Option<Vec<Value>>,
            structured_content: Option<Box<RawValue>>,
            #[serde(default)]
            is_error: Value,
        }
        let Ok(Parts { content, structured_content, is_error }) = serde_json::from_str(result.get()) else {
            return Self::error(format_args!("The tool's result could not be read. {MAY_HAVE_RUN}"));
        };
        let blocks: Vec<_> = content.iter().flatten().map(text_of).collect();
        Self { text: blocks.join("\n"), structured: structured_content, is_error: is_error == true }
    }

    pub(super) fn of_failure(error: &UpstreamError) -> Self {
        let said = error.rpc_error().map(|said| format!(": {said}")).unwrap_or_default();
        Self::error(match error.outcome() {
            Outcome::NotSent => format!("The call was not sent: {error}{said}"),
            Outcome::Unknown => format!("The outcome is unknown: {error}. {MAY_HAVE_RUN}"),
            _ => format!("The call failed: {error}{said}"),
        })
    }

    pub(super) fn for_model(&self) -> String {
        let structured = self.structured.as_deref().filter(|_| self.text.is_empty());
        let text = structured.map_or(&*self.text, RawValue::get);
        if self.is_error { json!({"error": text}).to_string() } else { text.into() }
    }

    pub(super) fn for_mcp(&self) -> Box<RawValue> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            content: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            structured_content: Option<&'a RawValue>,
            is_error: bool,
        }
        let content = json!([{"type": "text", "text": self.text}]);
        json::raw(&Reply { content, structured_content: self.structured.as_deref(), is_error: self.is_error })
    }
}

fn text_of(block: &Value) -> String {
    let text = block["text"].as_str().or(block["resource"]["text"].as_str());
    let uri = block["uri"].as_str().or(block["resource"]["uri"].as_str());
    match (text, block["type"].as_str().unwrap_or("content"), uri) {
        (Some(text), ..) => text.into(),
        (None, kind, Some(uri)) => format!("[{kind} {uri}]"),
        (None, kind, None) => format!("[{kind}]"),
    }
}
