//! An answer as JSON or as server-sent events, whichever the client takes.

use std::convert::Infallible;

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{FutureExt, Stream, StreamExt, future::ready, stream};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{RpcError, jsonrpc};
use crate::http::Problem;

/// The forms of answer that a client accepts.
#[derive(Clone, Copy)]
pub struct Accept {
    json: bool,
    pub events: bool,
}

impl Accept {
    pub fn of(headers: &HeaderMap) -> Result<Self, Problem> {
        let (mut json, mut events) = (!headers.contains_key(header::ACCEPT), false);
        let values = headers.get_all(header::ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
        for range in values.flat_map(|value| value.split(',')) {
            let mut parts = range.split(';').map(str::trim);
            let media = parts.next().unwrap_or_default();
            let refused =
                parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0)));
            let is_any_of =
                |types: [&str; 3]| !refused && types.iter().any(|known| media.eq_ignore_ascii_case(known));
            json |= is_any_of(["application/json", "application/*", "*/*"]);
            events |= is_any_of(["text/event-stream", "text/*", "*/*"]);
        }
        if !json && !events {
            let detail = "the Accept header must allow application/json or text/event-stream";
            return Err(Problem::new(StatusCode::NOT_ACCEPTABLE, "not_acceptable", detail));
        }
        Ok(Self { json, events })
    }

    /// Sends one message.
    pub fn reply(self, message: String) -> Response {
        if self.json { as_json(message).into_response() } else { as_events(stream::once(ready(message))) }
    }
}

/// Sends `first` and the other messages as they come, and `answer` after the last of them.
pub fn reply_after(
    first: Option<String>,
    mut messages: mpsc::Receiver<String>,
    answer: impl Future<Output = String> + Send + 'static,
) -> Response {
    let messages = stream::iter(first).chain(stream::poll_fn(move |task| messages.poll_recv(task)));
    let answer = answer.shared();
    // The answer is driven meanwhile, since its work is what makes the messages and ends them.
    let working = answer.clone().into_stream().filter(|_| ready(false));
    as_events(stream::select(messages, working).chain(answer.into_stream()))
}

/// A request that was turned away with an HTTP status.
pub struct Rejection(Box<Response>);

impl Rejection {
    pub(super) fn of(status: StatusCode, id: &RawValue, error: RpcError) -> Self {
        Self((status, as_json(jsonrpc::response(id, &Err(error)))).into_response().into())
    }

    pub(super) fn bad_request(id: &RawValue, error: RpcError) -> Self {
        Self::of(StatusCode::BAD_REQUEST, id, error)
    }
}

impl Rejection {
    /// A 401 that tells the client where to get a token.
    pub fn challenging(problem: Problem, challenge: header::HeaderValue) -> Self {
        let mut rejection = Self::from(problem);
        rejection.0.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        rejection
    }
}

impl From<RpcError> for Rejection {
    fn from(error: RpcError) -> Self {
        Self::bad_request(RawValue::NULL, error)
    }
}

impl From<Problem> for Rejection {
    fn from(problem: Problem) -> Self {
        Self(problem.respond_with(as_json(jsonrpc::response(RawValue::NULL, &Err((&problem).into())))).into())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        *self.0
    }
}

fn as_json(message: String) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], message)
}

pub fn as_events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    // In JSON a line break is only ever white space, and not every client joins `data:` lines.
    let events = messages
        .map(|message| Ok::<_, Infallible>(Event::default().data(message.replace(['\r', '\n'], " "))));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
