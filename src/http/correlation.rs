//! The header by which a caller ties model requests and tool calls into one session.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use toolgate_events::{CorrelationId, InvalidName};

use super::Problem;

const CORRELATION_ID: HeaderName = HeaderName::from_static("x-session-id");

pub fn correlation_id(headers: &HeaderMap) -> Result<Option<CorrelationId>, Problem> {
    let parsed = headers.get(CORRELATION_ID).map(|id| id.to_str().unwrap_or_default().parse()).transpose();
    parsed.map_err(|rule: InvalidName| {
        Problem::bad_request("invalid_request", format_args!("X-Session-Id: {rule}"))
    })
}

pub fn correlation_header(id: &CorrelationId) -> (HeaderName, HeaderValue) {
    (CORRELATION_ID, HeaderValue::from_str(id).expect("a session id is printable ASCII"))
}
