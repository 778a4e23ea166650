//! One round with a model, without I/O: the request to send, the reply read, and the tools' answers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use uuid::Uuid;

use super::{Error, ToolResult, Toolbox, tool::is_object};
use crate::{json, mcp::protocol::as_object};

/// Chat messages in OpenAI's form. A text converts to one with a single message from the user.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transcript(pub Vec<Value>);

/// What the model said in one round.
#[derive(Debug)]
pub struct Turn {
    pub content: Option<String>,
    /// Each needs its [`Transcript::answer`] before the next request.
    pub calls: Vec<WantedCall>,
}

#[derive(Debug)]
pub struct WantedCall {
    pub id: String,
    /// For [`Toolbox::get`].
    pub name: String,
    /// An object, or else what the model wrote in its place.
    pub arguments: Result<Box<RawValue>, String>,
}

impl<T: AsRef<str>> From<T> for Transcript {
    fn from(message: T) -> Self {
        Self(vec![json!({"role": "user", "content": message.as_ref()})])
    }
}

impl Transcript {
    pub fn with_system(mut self, instructions: &str) -> Self {
        self.0.insert(0, json!({"role": "system", "content": instructions}));
        self
    }

    /// The body for `/chat/completions`.
    pub fn request(&self, model: &str, toolbox: &Toolbox) -> Box<RawValue> {
        #[derive(Serialize)]
        struct Request<'a> {
            model: &'a str,
            messages: &'a [Value],
            #[serde(skip_serializing_if = "Vec::is_empty")]
            tools: Vec<Box<RawValue>>,
        }
        json::raw(&Request { model, messages: &self.0, tools: toolbox.functions() })
    }

    /// Adds the message of a reply's body. Fields that we do not know stay, since some providers want theirs back.
    pub fn receive(&mut self, reply: &[u8]) -> Result<Turn, Error> {
        let mut reply: Value = serde_json::from_slice(reply).unwrap_or_default();
        let Some(Value::Object(mut message)) = reply.pointer_mut("/choices/0/message").map(Value::take)
        else {
            return Err(Error::new("the model's reply is not a chat completion; check OPENAI_BASE_URL"));
        };
        let content = ["content", "refusal"].into_iter().find_map(|field| text_of(message.get(field)?));
        let mut written = match message.remove("tool_calls") {
            Some(Value::Array(written)) => written,
            _ => Vec::new(),
        };
        written.retain(|call| call["function"].is_object());
        let mut ids = HashSet::new();
        let calls: Vec<_> = written.iter_mut().map(|call| WantedCall::mend(call, &mut ids)).collect();
        message.insert("role".into(), "assistant".into());
        if !written.is_empty() {
            message.insert("tool_calls".into(), written.into());
        }
        self.0.push(message.into());
        Ok(Turn { content, calls })
    }

    pub fn answer(&mut self, call_id: &str, result: &ToolResult) {
        self.0.push(json!({"role": "tool", "tool_call_id": call_id, "content": result.for_model()}));
    }
}

impl WantedCall {
    /// Reads a call, and leaves it in a form that providers take back: an id of its own, and valid arguments.
    fn mend(call: &mut Value, ids: &mut HashSet<String>) -> Self {
        let given =
            call["id"].as_str().map(str::to_owned).filter(|id| !id.is_empty() && ids.insert(id.clone()));
        let id = given.unwrap_or_else(|| format!("call_{}", Uuid::new_v4().simple()));
        let written = call["function"]["arguments"].take();
        let quoted = (!written.is_null()).then(|| json::raw(&written));
        let arguments = match as_object(quoted.as_deref()) {
            object if is_object(&object) => Ok(object.into_owned()),
            _ => Err(written.as_str().map_or_else(|| written.to_string(), Into::into)),
        };
        call["id"] = id.clone().into();
        call["type"] = "function".into();
        call["function"]["arguments"] = arguments.as_deref().map_or("{}", RawValue::get).into();
        Self { id, name: call["function"]["name"].as_str().unwrap_or_default().into(), arguments }
    }
}

fn text_of(content: &Value) -> Option<String> {
    match content {
        Value::Array(parts) => Some(parts.iter().filter_map(|part| part["text"].as_str()).collect()),
        text => text.as_str().map(Into::into),
    }
}
