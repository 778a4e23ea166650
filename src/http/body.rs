//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use axum::{
    Form,
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Problem;

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(mut body: Body, limit: usize) -> Result<Bytes, Problem> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(body, limit));
    }
    match timeout(READ_TIMEOUT, Limited::new(&mut body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(body, limit)),
        Ok(Err(_)) => Err(Problem::bad_request("incomplete_body", "the request's body was cut short")),
        Err(_) => {
            let detail = format!("the request's body did not arrive within {READ_TIMEOUT:?}");
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", detail))
        }
    }
}

/// A small form, which anyone may send.
pub async fn form<T: DeserializeOwned>(request: Request) -> Result<T, Problem> {
    const MAX_BYTES: usize = 32 << 10;
    let (parts, body) = request.into_parts();
    let form = Form::from_request(Request::from_parts(parts, read(body, MAX_BYTES).await?.into()), &()).await;
    form.map(|Form(fields)| fields)
        .map_err(|error| Problem::bad_request("invalid_request", error.body_text()))
}

pub fn malformed(error: impl std::fmt::Display) -> Problem {
    Problem::bad_request("malformed_json", format_args!("the body is not valid JSON: {error}"))
}

fn too_large(mut body: Body, limit: usize) -> Problem {
    // Closing on a client that is still sending would reset the connection before it reads the refusal.
    tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    let detail = format!("the request is larger than the limit of {limit} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
}
