//! The gateway's own errors, in OpenAI's shape.

use axum::{
    Json,
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use toolgate_events::activity::{Cause, Denial, Outcome};

use crate::{http::Problem, upstream::UpstreamError};

#[derive(Debug)]
pub struct ModelError(pub Problem);

impl ModelError {
    /// A model that the key may not use cannot be told from one that does not exist.
    pub fn denied(reason: Denial) -> Self {
        let forbidden = |why| (StatusCode::FORBIDDEN, "forbidden", why);
        let (status, code, why) = match reason {
            Denial::PermissionMissing => forbidden("the key's member lacks the permission model:use"),
            Denial::NoProjectAccess => forbidden("the key's member is no longer in the key's project"),
            Denial::ModelUnpriced => forbidden("the key's budget is in money, and this model has no prices"),
            Denial::BudgetExceeded => (
                StatusCode::TOO_MANY_REQUESTS,
                "budget_exceeded",
                "the key has spent its budget for this period",
            ),
            Denial::BudgetReserved => (
                StatusCode::TOO_MANY_REQUESTS,
                "budget_reserved",
                "requests in flight hold the rest of the key's budget; try again once they end, or lower max_tokens",
            ),
            Denial::UnknownModel | Denial::ModelNotAllowed => (
                StatusCode::NOT_FOUND,
                "model_not_found",
                "this key has no model of that name; GET /v1/models lists those that it has",
            ),
            _ => (StatusCode::UNAUTHORIZED, "unauthorized", "the key no longer works"),
        };
        Self(Problem::new(status, code, why))
    }

    pub fn body(&self) -> Value {
        let Problem { status, code, detail, .. } = &self.0;
        let kind = match (status.as_u16(), *code) {
            (_, "budget_exceeded") => "insufficient_quota",
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (429, _) => "rate_limit_error",
            (500.., _) => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": detail, "type": kind, "param": null, "code": code}})
    }
}

impl From<Problem> for ModelError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for ModelError {
    fn into_response(self) -> Response {
        let mut response = self.0.respond_with(Json(self.body()));
        // OpenAI's clients otherwise repeat whatever ends in 429 or 5xx.
        if matches!(self.0.code, "budget_exceeded" | "outcome_unknown") {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}

/// A request that left the gateway's checks behind, and brought no answer to pass on.
pub struct Failure {
    pub outcome: Outcome,
    pub cause: Cause,
    why: String,
}

impl Failure {
    pub fn new(outcome: Outcome, cause: Cause, why: impl ToString) -> Self {
        Self { outcome, cause, why: why.to_string() }
    }
}

impl From<UpstreamError> for Failure {
    fn from(error: UpstreamError) -> Self {
        Self::new(error.outcome(), error.cause(), error)
    }
}

impl From<Failure> for ModelError {
    fn from(Failure { outcome, cause, why }: Failure) -> Self {
        let status = match cause {
            Cause::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Cause::LogUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        let (code, what) = match outcome {
            Outcome::NotSent => ("not_sent", "the request did not reach the model"),
            _ => ("outcome_unknown", "the provider may have run the request"),
        };
        Self(Problem::new(status, code, format_args!("{what}: {why}")))
    }
}
