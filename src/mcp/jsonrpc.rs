//! JSON-RPC 2.0 messages, with ids and payloads left as the text that they came in.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::http::{Problem, body::malformed};

const MAX_BATCH: usize = 100;

/// The requests in one HTTP body. Notifications and responses need no answer, and are left out.
pub struct Incoming {
    pub requests: Vec<Request>,
    pub is_batch: bool,
}

pub struct Request {
    pub id: Box<RawValue>,
    pub method: String,
    params: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
}

pub type Answer = Result<Box<RawValue>, RpcError>;

#[derive(Deserialize)]
struct Message {
    #[expect(dead_code, reason = "reading it is the check")]
    jsonrpc: Version,
    #[serde(default, deserialize_with = "even_null")]
    id: Option<Box<RawValue>>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<serde::de::IgnoredAny>,
    error: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
enum Version {
    #[serde(rename = "2.0")]
    Two,
}

impl Incoming {
    pub fn parse(body: &[u8]) -> Result<Self, Problem> {
        let text = str::from_utf8(body).map_err(malformed)?;
        let is_batch = text.trim_start().starts_with('[');
        let messages = if is_batch {
            let batch: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
            if !(1..=MAX_BATCH).contains(&batch.len()) {
                return Err(invalid(format_args!("a batch holds 1 to {MAX_BATCH} messages")));
            }
            batch.into_iter().map(RawValue::get).collect()
        } else {
            vec![text]
        };
        let requests = messages.into_iter().filter_map(|message| Request::parse(message).transpose());
        Ok(Self { requests: requests.collect::<Result<_, _>>()?, is_batch })
    }
}

impl Request {
    fn parse(text: &str) -> Result<Option<Self>, Problem> {
        let Message { id, method, params, result, error, .. } = serde_json::from_str(text)
            .map_err(|error| if error.is_data() { invalid(error) } else { malformed(error) })?;
        match (method, id) {
            (Some(method), Some(id)) if is_string_or_number(&id) => Ok(Some(Self { id, method, params })),
            (Some(_), Some(_)) => Err(invalid("an id is a string or a number")),
            (None, _) if result.is_none() && error.is_none() => {
                Err(invalid("it has no method, result or error"))
            }
            _ => Ok(None),
        }
    }

    pub fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        serde_json::from_str(self.params.as_deref().map_or("{}", RawValue::get)).map_err(|error| {
            RpcError::invalid_params(format_args!("invalid params: {:.300}", error.to_string()))
        })
    }
}

impl RpcError {
    pub fn method_not_found(method: &str) -> Self {
        Self { code: -32601, message: format!("this endpoint has no method {method:.100}") }
    }

    pub fn invalid_params(message: impl ToString) -> Self {
        Self { code: -32602, message: message.to_string() }
    }
}

impl From<&Problem> for RpcError {
    fn from(problem: &Problem) -> Self {
        let code = match problem.code {
            "malformed_json" => -32700,
            _ if problem.status.is_server_error() => -32603,
            _ => -32600,
        };
        Self { code, message: problem.detail.clone() }
    }
}

pub fn response(id: &RawValue, answer: &Answer) -> String {
    let frame =
        |field, value: &RawValue| [r#"{"jsonrpc":"2.0","id":"#, id.get(), field, value.get(), "}"].concat();
    match answer {
        Ok(result) => frame(r#","result":"#, result),
        Err(error) => frame(r#","error":"#, &crate::json::raw(error)),
    }
}

pub fn notification(method: &'static str, params: &RawValue) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

fn is_string_or_number(json: &RawValue) -> bool {
    json.get().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

fn invalid(why: impl ToString) -> Problem {
    Problem::bad_request(
        "invalid_request",
        format_args!("this is not a JSON-RPC 2.0 message: {:.300}", why.to_string()),
    )
}
