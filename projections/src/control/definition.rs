//! A tool's definition: its exact bytes, and the few fields that the gateway reads.

use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_events::{Digest, ToolName};

#[derive(Debug)]
pub struct Definition {
    pub digest: Digest,
    pub name: ToolName,
    /// Empty if the server gave none.
    pub description: String,
    pub input_schema: Box<RawValue>,
    /// The whole MCP tool, unknown fields included.
    pub raw: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    name: ToolName,
    description: Option<String>,
    input_schema: Option<Box<RawValue>>,
}

impl Definition {
    pub fn parse(raw: Box<RawValue>) -> Result<Self, serde_json::Error> {
        let Fields { name, description, input_schema } = serde_json::from_str(raw.get())?;
        let input_schema = match input_schema {
            Some(schema) => schema,
            None => RawValue::from_string(r#"{"type":"object"}"#.into())?,
        };
        let description = description.unwrap_or_default();
        Ok(Self { digest: Digest::of(raw.get()), name, description, input_schema, raw })
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}
