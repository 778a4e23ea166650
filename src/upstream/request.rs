//! Writes our requests in the form of either protocol era.

use std::{
    fmt::Write,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::value::RawValue;

use super::{CallOptions, http::PROTOCOL_VERSION, mirror};
use crate::telemetry::TraceParent;

pub const MODERN_VERSION: &str = "2026-07-28";
pub const CLIENT_INFO: &str =
    concat!(r#"{"name":"toolgate","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// Up to 2025-11-25: a handshake opens a session, in which the server may send requests too.
    Legacy,
    /// 2026-07-28: each request stands alone.
    Modern,
}

#[derive(Default)]
pub struct Draft<'a> {
    pub method: &'static str,
    /// Pieces of JSON text that together make the members of `params`. They are copied once.
    pub members: &'a [&'a str],
    /// The tool, prompt or resource that is meant.
    pub name: Option<&'a str>,
    /// A tool's input schema, and the arguments.
    pub input: Option<(&'a RawValue, &'a RawValue)>,
}

/// A request of ours, ready to send.
pub struct Request {
    pub id: u64,
    pub body: String,
    pub headers: HeaderMap,
}

impl Request {
    /// A request that no caller stands behind.
    pub fn plain(era: Era, method: &'static str, members: &str) -> Self {
        Self::new(era, &Draft { method, members: &[members], ..Draft::default() }, &CallOptions::default())
    }

    pub fn new(era: Era, draft: &Draft, options: &CallOptions) -> Self {
        // Ids are unique in the process, so that no late message is taken for another session's.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let mut body =
            String::with_capacity(384 + draft.members.iter().map(|piece| piece.len()).sum::<usize>());
        write_body(&mut body, id, era, draft, options).expect("a string takes any text");
        let mut headers = if era == Era::Modern { headers(draft) } else { HeaderMap::new() };
        headers.extend(options.trace_parent.map(TraceParent::header));
        headers.extend(options.header.cloned());
        Self { id, body, headers }
    }
}

fn write_body(
    body: &mut String,
    id: u64,
    era: Era,
    draft: &Draft,
    options: &CallOptions,
) -> std::fmt::Result {
    write!(body, r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{{"#, draft.method)?;
    body.extend(draft.members.iter().copied());
    for (name, value) in
        [("inputResponses", options.input_responses), ("requestState", options.request_state)]
    {
        if let Some(value) = value {
            member(body, name).push_str(value.get());
        }
    }
    if era == Era::Modern || options.progress.is_some() || options.trace_parent.is_some() {
        member(body, "_meta").push('{');
        if let Some(parent) = options.trace_parent {
            write!(member(body, TraceParent::NAME), r#""{parent}""#)?;
        }
        if options.progress.is_some() {
            write!(member(body, "progressToken"), "{id}")?;
        }
        if era == Era::Modern {
            write!(member(body, "io.modelcontextprotocol/protocolVersion"), r#""{MODERN_VERSION}""#)?;
            member(body, "io.modelcontextprotocol/clientInfo").push_str(CLIENT_INFO);
            member(body, "io.modelcontextprotocol/clientCapabilities").push('{');
            if let Some(declared) = options.elicitation {
                member(body, "elicitation").push_str(declared.get());
            }
            body.push('}');
        }
        body.push('}');
    }
    body.write_str("}}")
}

/// Begins the next member of the object that is being written.
fn member<'a>(body: &'a mut String, name: &str) -> &'a mut String {
    let comma = if body.ends_with('{') { "" } else { "," };
    body.extend([comma, "\"", name, "\":"]);
    body
}

fn headers(draft: &Draft) -> HeaderMap {
    let mut headers =
        draft.input.map(|(schema, given)| mirror::parameters(schema, given)).unwrap_or_default();
    headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(MODERN_VERSION));
    headers.insert(mirror::METHOD, HeaderValue::from_static(draft.method));
    headers.extend(draft.name.map(|name| (mirror::NAME, mirror::value(name))));
    headers
}
