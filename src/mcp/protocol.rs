//! Tool calls and their results, whichever tools are offered.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use super::transport::{Fields, RpcError};
use crate::{calls::Refusal, json};

pub struct ToolCall {
    pub name: String,
    pub arguments: Option<Box<RawValue>>,
}

impl ToolCall {
    pub fn of(fields: Fields) -> Result<Self, RpcError> {
        let name =
            fields.name.ok_or_else(|| RpcError::invalid_params("invalid params: missing field `name`"))?;
        Ok(Self { name, arguments: fields.arguments })
    }

    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Refusal> {
        serde_json::from_str(self.raw_arguments().get()).map_err(|error| self.refusal(&error))
    }

    /// The same, for arguments that hold `arguments` of their own, which are given apart.
    pub fn nested_arguments<T: DeserializeOwned>(&self) -> Result<(T, Option<Box<RawValue>>), Refusal> {
        json::taking(self.raw_arguments(), "arguments").map_err(|error| self.refusal(&error))
    }

    fn raw_arguments(&self) -> &RawValue {
        self.arguments.as_deref().unwrap_or_else(|| json::literal("{}"))
    }

    fn refusal(&self, error: &serde_json::Error) -> Refusal {
        Refusal::invalid_arguments(format_args!("{}: {:.300}", self.name, error.to_string()))
    }
}

/// Models leave out empty arguments, and sometimes write the object inside a string.
/// Anything else that is not an object is left for validation to refuse.
pub fn as_object(arguments: Option<&RawValue>) -> Cow<'_, RawValue> {
    let empty = || Cow::Borrowed(json::literal("{}"));
    match arguments {
        None => empty(),
        Some(quoted) if quoted.get().starts_with('"') => match serde_json::from_str::<String>(quoted.get()) {
            Ok(text) if text.trim().is_empty() => empty(),
            text => text.and_then(RawValue::from_string).map_or(Cow::Borrowed(quoted), Cow::Owned),
        },
        Some(arguments) => Cow::Borrowed(arguments),
    }
}

/// A tool result of one text block that holds `value` as compact JSON.
pub fn text_result(value: &impl Serialize) -> Box<RawValue> {
    json::raw(&json!({"content": [{"type": "text", "text": json::raw(value).get()}]}))
}

pub fn refusal_result(refusal: &Refusal) -> Box<RawValue> {
    json::raw(&json!({"content": [{"type": "text", "text": json::raw(refusal).get()}], "isError": true}))
}
