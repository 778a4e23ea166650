//! JSON-RPC messages, with their payloads left as text.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::{Fault, UpstreamError};

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const HEADER_MISMATCH: i64 = -32020;
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// Room for the framing around a result of the greatest size.
pub const FRAMING_BYTES: usize = 1024;
pub const NOT_JSON_RPC: Fault = Fault::BadReply("the reply is not a JSON-RPC message");

/// Anything that a server sends: a request, a notification or a response.
#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: Option<Cow<'a, str>>,
    pub params: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    /// The one message in `text`, or those of its batch, which revision 2025-03-26 allows.
    pub fn parse_all(text: &'a [u8]) -> Result<impl Iterator<Item = Self>, Fault> {
        let parsed = match text.trim_ascii_start().first() {
            Some(b'[') => serde_json::from_slice(text).map(|batch: Vec<Self>| (None, batch)),
            _ => serde_json::from_slice(text).map(|one| (Some(one), Vec::new())),
        };
        parsed.map(|(one, batch)| one.into_iter().chain(batch)).map_err(|_| NOT_JSON_RPC)
    }

    pub fn answers(&self, id: u64) -> bool {
        self.method.is_none() && self.id.and_then(our_id) == Some(id)
    }

    pub fn into_result(self) -> Result<&'a RawValue, UpstreamError> {
        match (self.result, self.error) {
            (Some(result), None) => Ok(result),
            (None, Some(error)) => {
                let code = error_code(error).ok_or(NOT_JSON_RPC)?;
                Err(UpstreamError::from(Fault::Rpc(code)).with_rpc_error(error))
            }
            _ => Err(NOT_JSON_RPC.into()),
        }
    }
}

/// One of our request ids, which some servers hand back as a string.
pub fn our_id(id: &RawValue) -> Option<u64> {
    id.get().trim_matches('"').parse().ok()
}

pub fn error_code(error: &RawValue) -> Option<i64> {
    #[derive(Deserialize)]
    struct Error {
        code: i64,
    }
    fields::<Error>(error).map(|error| error.code)
}

pub fn fields<'a, T: Deserialize<'a>>(object: &'a RawValue) -> Option<T> {
    fields_in(object.get())
}

/// Reads fields of an object. Left to itself, serde would also fill a struct from an array.
pub fn fields_in<'a, T: Deserialize<'a>>(object: &'a str) -> Option<T> {
    object.starts_with('{').then(|| serde_json::from_str(object).ok())?
}
