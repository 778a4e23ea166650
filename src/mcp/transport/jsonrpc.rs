//! JSON-RPC 2.0 messages, with ids and payloads left as the text that they came in.

use axum::http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::Fields;
use crate::{
    http::{Problem, body::malformed},
    json,
};

const MAX_BATCH: usize = 100;

/// The messages in one HTTP body, less the notifications that mean nothing to us.
pub struct Incoming {
    pub requests: Vec<Request>,
    pub(super) signals: Vec<Signal>,
    pub(super) is_batch: bool,
}

/// A message about an earlier request, with that request's id.
#[derive(Serialize, Deserialize)]
pub enum Signal {
    Cancel(Box<RawValue>),
    Reply(Box<RawValue>, Reply),
}

/// A client's `result`, or its `error`.
pub type Reply = Result<Box<RawValue>, Box<RawValue>>;

pub struct Request {
    pub id: Box<RawValue>,
    pub method: String,
    params: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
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
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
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
        let mut incoming = Self { requests: Vec::new(), signals: Vec::new(), is_batch };
        messages.into_iter().try_for_each(|message| incoming.add(message))?;
        Ok(incoming)
    }

    fn add(&mut self, text: &str) -> Result<(), Problem> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Cancelled {
            request_id: Box<RawValue>,
        }
        let Message { id, method, params, result, error, .. } = serde_json::from_str(text)
            .map_err(|error| if error.is_data() { invalid(error) } else { malformed(error) })?;
        match (method, id) {
            // Serde also fills a struct from an array.
            _ if text.starts_with('[') => return Err(invalid("a message is an object")),
            (Some(method), Some(id)) if is_string_or_number(&id) => {
                self.requests.push(Request { id, method, params })
            }
            (Some(_), Some(_)) => return Err(invalid("an id is a string or a number")),
            (Some(method), None) if method == "notifications/cancelled" => {
                let cancelled = params.and_then(|params| serde_json::from_str(params.get()).ok());
                self.signals.extend(cancelled.map(|Cancelled { request_id }| Signal::Cancel(request_id)));
            }
            (Some(_), None) => {}
            (None, id) => {
                let reply = error
                    .map(Err)
                    .or(result.map(Ok))
                    .ok_or_else(|| invalid("it has no method, result or error"))?;
                self.signals.extend(id.map(|id| Signal::Reply(id, reply)));
            }
        }
        Ok(())
    }
}

impl Request {
    pub fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        serde_json::from_str(self.raw_params().get()).map_err(invalid_params)
    }

    pub fn fields(&self) -> Result<Fields, RpcError> {
        let (fields, arguments): (Fields, _) =
            json::taking(self.raw_params(), "arguments").map_err(invalid_params)?;
        Ok(Fields { arguments: arguments.or(fields.arguments), ..fields })
    }

    pub(super) fn forget_params(&mut self) {
        self.params = None;
    }

    fn raw_params(&self) -> &RawValue {
        self.params.as_deref().unwrap_or_else(|| json::literal("{}"))
    }
}

fn invalid_params(error: serde_json::Error) -> RpcError {
    RpcError::invalid_params(format_args!("invalid params: {:.300}", error.to_string()))
}

impl RpcError {
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;

    pub fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format_args!("this endpoint has no method {method:.100}"))
    }

    pub fn invalid_params(message: impl ToString) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(Self::INTERNAL, message)
    }

    /// The HTTP status that 2026-07-28 gives it.
    pub(super) fn status(&self) -> StatusCode {
        match self.code {
            Self::UNSUPPORTED_VERSION..=Self::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
            Self::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        }
    }
}

impl From<&Problem> for RpcError {
    fn from(problem: &Problem) -> Self {
        let code = match problem.code {
            "malformed_json" => -32700,
            _ if problem.status.is_server_error() => Self::INTERNAL,
            _ => -32600,
        };
        Self::new(code, &problem.detail)
    }
}

pub fn response(id: &RawValue, answer: &Answer) -> String {
    let frame =
        |field, value: &RawValue| [r#"{"jsonrpc":"2.0","id":"#, id.get(), field, value.get(), "}"].concat();
    match answer {
        Ok(result) => frame(r#","result":"#, result),
        Err(error) => frame(r#","error":"#, &json::raw(error)),
    }
}

pub fn request(id: &RawValue, method: &'static str, params: &RawValue) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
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
