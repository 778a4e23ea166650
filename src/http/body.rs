//! Reads a request's body, within limits of size and time.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Form,
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Problem;

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// What the large bodies that are still arriving may hold together, as a multiple of the limit on one.
const LARGE_AT_ONCE: usize = 16;
/// A body up to this size is never refused for want of room.
pub(super) const SMALL: usize = 128 << 10;

/// The limit on one kind of body. Each kind has room of its own, so none crowds another out.
pub struct Bodies {
    limit: usize,
    arriving: AtomicUsize,
}

/// One body's part of [`Bodies::arriving`].
struct Room<'a>(&'a Bodies, usize);

impl Room<'_> {
    fn grow(&mut self, size: usize) -> bool {
        let Self(Bodies { limit, arriving }, held) = self;
        let more = size.saturating_sub(SMALL + *held);
        *held += more;
        more == 0 || arriving.fetch_add(more, Relaxed) + more <= limit.saturating_mul(LARGE_AT_ONCE)
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        if self.1 > 0 {
            self.0.arriving.fetch_sub(self.1, Relaxed);
        }
    }
}

impl Bodies {
    pub const fn up_to(limit: usize) -> Self {
        Self { limit, arriving: AtomicUsize::new(0) }
    }

    pub async fn read(&self, mut body: Body) -> Result<Bytes, Problem> {
        let late = |_| {
            let detail = format!("the request's body did not arrive within {READ_TIMEOUT:?}");
            Problem::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", detail)
        };
        let read = timeout(READ_TIMEOUT, self.collect(&mut body)).await.map_err(late)?;
        if read.is_err() {
            tokio::spawn(timeout(DISCARD_TIMEOUT, discard(body)));
        }
        read
    }

    async fn collect(&self, body: &mut Body) -> Result<Bytes, Problem> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > self.limit {
            return Err(too_large(self.limit));
        }
        let (mut whole, mut room) = (Vec::new(), Room(self, 0));
        while let Some(frame) = body.frame().await {
            let cut_short = |_| Problem::bad_request("incomplete_body", "the request's body was cut short");
            let Ok(chunk) = frame.map_err(cut_short)?.into_data() else { continue };
            let size = whole.len() + chunk.len();
            if size > self.limit {
                return Err(too_large(self.limit));
            } else if whole.is_empty() && body.is_end_stream() {
                return Ok(chunk);
            } else if !room.grow(size) {
                return Err(Problem::unavailable(
                    "overloaded",
                    "too many large requests are arriving; nothing was sent",
                ));
            }
            whole.reserve(announced.min(SMALL).saturating_sub(whole.len()));
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }
}

/// Closing on a client that is still sending would reset the connection before it reads its refusal.
pub(super) async fn discard(mut body: impl HttpBody + Unpin) {
    while let Some(Ok(_)) = body.frame().await {}
}

/// A small form, which anyone may send.
pub async fn form<T: DeserializeOwned>(request: Request) -> Result<T, Problem> {
    static FORMS: Bodies = Bodies::up_to(32 << 10);
    let (parts, body) = request.into_parts();
    let form = Form::from_request(Request::from_parts(parts, FORMS.read(body).await?.into()), &()).await;
    form.map(|Form(fields)| fields)
        .map_err(|error| Problem::bad_request("invalid_request", error.body_text()))
}

pub fn malformed(error: impl std::fmt::Display) -> Problem {
    Problem::bad_request("malformed_json", format_args!("the body is not valid JSON: {error}"))
}

fn too_large(limit: usize) -> Problem {
    let detail = format!("the request is larger than the limit of {limit} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
}
