//! Errors in the shape that OAuth clients read (RFC 6749, section 5.2).

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::http::Problem;

pub struct OauthError(Problem);

impl From<Problem> for OauthError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for OauthError {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        // A client may throw its tokens away on any other code.
        let code = match problem.status.as_u16() {
            429 | 500.. => "temporarily_unavailable",
            400 => problem.code,
            _ => "invalid_request",
        };
        problem.respond_with(Json(json!({"error": code, "error_description": problem.detail})))
    }
}
