//! The few fields of a request that the gateway reads, and its one edit.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{
    http::{Problem, body},
    json::{self, Object},
};

/// What is set aside for each choice of a request that does not limit its output.
const ASSUMED_OUTPUT_TOKENS: u64 = 4096;
const READ_FIELDS: [&str; 7] =
    ["model", "stream", "stream_options", "include_usage", "max_tokens", "max_completion_tokens", "n"];

#[derive(Default)]
pub struct ChatRequest {
    pub model: String,
    /// What is sent on.
    pub body: Bytes,
    /// The gateway asked for a stream's usage, and the client did not.
    pub hides_usage: bool,
    /// A token is at least a byte of text.
    pub most_input_tokens: u64,
    pub most_output_tokens: u64,
}

impl ChatRequest {
    pub fn parse(body: Bytes) -> Result<Self, Problem> {
        let text = str::from_utf8(&body).map_err(body::malformed)?;
        let fields = unambiguous(serde_json::from_str(text).map_err(body::malformed)?, "the body")?;
        let model = field(&fields, "model", "a string")?.ok_or_else(|| invalid("model: it is missing"))?;
        let streams = field(&fields, "stream", "true or false")? == Some(true);
        let edited = if streams { asking_for_usage(text, &fields)? } else { None };
        // Some servers read -1 as "no limit".
        let count = |name| {
            let count = field::<i64>(&fields, name, "a whole number")?;
            Ok::<_, Problem>(count.map(|count| (count > 0).then_some(count.cast_unsigned())))
        };
        let limits = [count("max_tokens")?, count("max_completion_tokens")?].into_iter().flatten();
        let each = limits.map(|limit| limit.unwrap_or(ASSUMED_OUTPUT_TOKENS)).max();
        let choices = count("n")?.flatten().unwrap_or(1);
        Ok(Self {
            model,
            hides_usage: edited.is_some(),
            most_input_tokens: body.len() as u64,
            most_output_tokens: each.unwrap_or(ASSUMED_OUTPUT_TOKENS).saturating_mul(choices),
            body: edited.map_or(body, Bytes::from),
        })
    }
}

/// The body with `stream_options.include_usage` set and every other field untouched, unless it is set already.
fn asking_for_usage(text: &str, fields: &Object<'_>) -> Result<Option<String>, Problem> {
    let Some(given) = fields.get("stream_options") else {
        return Ok(Some(text.replacen('{', r#"{"stream_options":{"include_usage":true},"#, 1)));
    };
    let mut options =
        if given.get() == "null" { Object::default() } else { unambiguous(given, "stream_options")? };
    if field(&options, "include_usage", "true or false")? == Some(true) {
        return Ok(None);
    }
    options.set("include_usage", json::literal("true"));
    let start = given.get().as_ptr().addr() - text.as_ptr().addr();
    Ok(Some([&text[..start], json::raw(&options).get(), &text[start + given.get().len()..]].concat()))
}

/// Parsers differ on which duplicate wins, and Go's ignores case: a provider must read what we read.
fn unambiguous<'a>(json: &'a RawValue, what: &str) -> Result<Object<'a>, Problem> {
    let object = Object::of(json).ok_or_else(|| invalid(format_args!("{what} must be a JSON object")))?;
    let mut seen = [false; READ_FIELDS.len()];
    for (key, _) in &object.0 {
        let folded = key.to_uppercase().to_lowercase();
        if let Some(index) = READ_FIELDS.iter().position(|name| *name == folded)
            && (std::mem::replace(&mut seen[index], true) || *key != folded)
        {
            return Err(invalid(format_args!("{folded}: give this field once, in lower case")));
        }
    }
    Ok(object)
}

/// Leaves out serde's message, which quotes the value.
fn field<T: DeserializeOwned>(fields: &Object<'_>, name: &str, expected: &str) -> Result<Option<T>, Problem> {
    let value = fields.get(name).map_or(Ok(None), |value| serde_json::from_str(value.get()));
    value.map_err(|_| invalid(format_args!("{name}: expected {expected}")))
}

fn invalid(why: impl ToString) -> Problem {
    Problem::bad_request("invalid_request", why)
}
