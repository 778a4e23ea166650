//! Wraps the fixture's messages as JSON or SSE bodies.

use std::{convert::Infallible, io::Write};

use axum::{body::Body, response::Response};
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, stream};
use http_body_util::BodyExt;

use super::Framing;

pub fn response(status: u16, headers: &[(&str, impl AsRef<str>)], body: impl Into<Body>) -> Response {
    let builder = Response::builder().status(status);
    let builder =
        headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, value.as_ref()));
    builder.body(body.into()).unwrap()
}

pub fn json(status: u16, body: String) -> Response {
    response(status, &[("content-type", "application/json")], body)
}

pub fn one(framing: Framing, message: String) -> Response {
    match framing {
        Framing::Json => json(200, message),
        Framing::JsonBatch => {
            response(200, &[("content-type", "application/json; charset=UTF-8")], format!("[{message}]"))
        }
        Framing::Sse => events(stream::iter([message])),
        Framing::AwkwardSse => {
            let data = message.replacen(',', ",\r\n: a comment\r\ndata:", 1);
            let text = format!(
                "id: 0\r\ndata:\r\n\r\n: hello\r\n\r\nevent: other\r\ndata: x\r\n\r\ndata: {data}\r\n\r\n"
            );
            event_stream(stream::iter([text]))
        }
    }
}

pub fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    event_stream(
        messages.map(|message| format!("event: message\ndata: {}\n\n", message.replace('\n', "\ndata: "))),
    )
}

/// Like a real server, it ends the body in a later write than its last event.
pub fn event_stream(text: impl Stream<Item = String> + Send + 'static) -> Response {
    let pause = stream::once(tokio::task::yield_now()).filter_map(async |()| None);
    let body = Body::from_stream(text.chain(pause).map(Ok::<_, Infallible>));
    response(200, &[("content-type", "text/event-stream")], body)
}

pub fn broken(content_type: &str) -> Response {
    let cut = stream::once(tokio::task::yield_now()).map(|()| Err(std::io::Error::other("cut off")));
    response(200, &[("content-type", content_type)], Body::from_stream(stream::iter([Ok(" ")]).chain(cut)))
}

/// Compresses a reply that ends.
pub async fn gzip(reply: Response) -> Response {
    let (mut head, body) = reply.into_parts();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&body.collect().await.unwrap().to_bytes()).unwrap();
    head.headers.insert("content-encoding", "gzip".parse().unwrap());
    Response::from_parts(head, encoder.finish().unwrap().into())
}
