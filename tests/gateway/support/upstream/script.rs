//! What a test can tell the fixture upstream to be and do.

use std::time::Duration;

use serde_json::{Value, json};

pub const MODERN: &str = "2026-07-28";

#[derive(Clone)]
pub struct Settings {
    pub tools: Vec<Tool>,
    pub paging: Paging,
    /// Answers `tools/list` with a JSON-RPC error that has this message.
    pub listing_error: Option<&'static str>,
    /// For replies that hold the answer alone. Others are always SSE.
    pub framing: Framing,
    pub gzip: bool,
    /// With `MODERN` the server speaks that era alone, and checks each request's headers and `_meta`.
    pub version: &'static str,
    /// Whether it has the resource `fixture://note`, the prompt `greet`, and completions.
    pub offers_more: bool,
    /// Whether the server issues session ids and requires them.
    pub sessions: bool,
    pub unknown_session_status: u16,
    /// The status that answers a GET. 200 opens the standing stream.
    pub stream_status: u16,
    /// Without this header and value, a request gets 401.
    pub required_header: Option<(&'static str, String)>,
    /// Answers requests for `/mcp` with this status and location. Every other path is served.
    pub redirect: Option<(u16, String)>,
    /// Closes new connections once they have been idle this long.
    pub idle_timeout: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tools: Vec::new(),
            paging: Paging::None,
            listing_error: None,
            framing: Framing::Json,
            gzip: false,
            version: "2025-11-25",
            offers_more: true,
            sessions: true,
            unknown_session_status: 404,
            stream_status: 200,
            required_header: None,
            redirect: None,
            idle_timeout: None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Paging {
    None,
    PagesOf(usize),
    /// Every page names the same cursor.
    Circular,
    /// Every page is empty and names a new cursor.
    Endless,
}

#[derive(Clone, Copy, Debug)]
pub enum Framing {
    Json,
    /// An array of one message, as `application/json; charset=UTF-8`.
    JsonBatch,
    Sse,
    /// SSE with an empty first event, comments, CRLF and `data:` over several lines.
    AwkwardSse,
}

#[derive(Clone)]
pub struct Tool {
    pub(super) name: String,
    pub(super) definition: String,
    pub(super) behaviour: Behaviour,
}

impl Tool {
    /// A tool that takes any object and echoes it.
    pub fn new(name: &str) -> Self {
        let description = format!("The {name} tool");
        Self::defined(json!({"name": name, "description": description, "inputSchema": {"type": "object"}}))
    }

    /// An echoing tool with this definition, as a JSON value or as text to be listed byte for byte.
    pub fn defined(definition: impl ToString) -> Self {
        let definition = definition.to_string();
        let name = serde_json::from_str::<Value>(&definition).unwrap()["name"].as_str().map(str::to_owned);
        Self { name: name.unwrap_or_default(), definition, behaviour: Behaviour::Echo }
    }

    pub fn does(self, behaviour: Behaviour) -> Self {
        Self { behaviour, ..self }
    }
}

#[derive(Clone)]
pub enum Behaviour {
    /// Returns the arguments byte for byte, both as a text block and as `structuredContent`.
    Echo,
    /// Returns this result byte for byte.
    Result(String),
    RpcError {
        code: i64,
        message: String,
    },
    /// Sends this many progress notifications if the call has a token, then echoes.
    Progress(usize),
    /// Says within its reply that the tools have changed, then echoes.
    AnnounceChange,
    /// Sends the client a request with this method, and returns the client's answer as text.
    Ask(&'static str),
    /// Asks the user for a `name` in its era's way, and returns the client's answer as text: the whole JSON-RPC
    /// response, or in the modern era the continuation's `inputResponses.name`.
    Elicit,
    /// Asks the same on the standing stream, where nothing says which call it belongs to.
    ElicitAside,
    /// Ends its reply after a first event, and echoes on the GET that takes the stream up again.
    Resume,
    /// Drops the connection without a reply.
    Disconnect,
    /// Begins a reply of this content type, then drops the connection.
    BreakOff(&'static str),
    /// Answers with exactly this. `$ID` in the body becomes the request's id.
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
}

impl Behaviour {
    pub fn text(text: &str) -> Self {
        Self::Result(json!({"content": [{"type": "text", "text": text}]}).to_string())
    }

    pub fn tool_error(text: &str) -> Self {
        Self::Result(json!({"content": [{"type": "text", "text": text}], "isError": true}).to_string())
    }

    pub fn http(status: u16, content_type: &str, body: &str) -> Self {
        Self::Http { status, headers: vec![("content-type", content_type.to_owned())], body: body.to_owned() }
    }
}
