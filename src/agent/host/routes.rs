//! The host's HTTP routes, and the token that guards them.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use serde_json::{json, value::RawValue};
use toolgate_events::Digest;
use uuid::Uuid;

use super::{
    Hosted, MAX_IN_FLIGHT,
    invocation::{Failure, INVOCATION_ID, MAX_JSON_DEPTH},
    mcp,
    ring::{Kind, Status},
};
use crate::{
    agent::tool::is_object,
    http::{Problem, auth, body, correlation_id},
    json,
};

pub fn router(hosted: Arc<Hosted>) -> Router {
    Router::new()
        .route("/invoke", post(invoke))
        .route("/mcp", any(mcp::serve))
        .route("/invocations", get(async |hosted: State<Arc<Hosted>>| Json(hosted.ring.list())))
        .route_layer(middleware::map_request_with_state(hosted.clone(), admit))
        .route("/healthz", get(async || Json(json!({"status": "alive"}))))
        .fallback(async || Problem::not_found("route"))
        .with_state(hosted)
}

async fn admit(hosted: State<Arc<Hosted>>, request: Request) -> Result<Request, Problem> {
    let given = Digest::of(auth::bearer(request.headers()).unwrap_or_default());
    verify_slices_are_equal(&given.0, &hosted.token.0).map(|()| request).map_err(|_| {
        let detail = "send the agent's token in the header Authorization: Bearer TOKEN";
        Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    })
}

async fn invoke(State(hosted): State<Arc<Hosted>>, headers: HeaderMap, body: Body) -> Response {
    let (id, work) = (Uuid::now_v7(), hosted.work.clone());
    let recorded = async move {
        let answered = async {
            match answer(&hosted, id, &headers, body).await {
                Ok(json) => {
                    let json = Box::<str>::from(json).into_string();
                    (Status::Ok, ([(CONTENT_TYPE, "application/json")], json).into_response())
                }
                Err(problem) if problem.code == "timeout" => (Status::Timeout, refusal(&problem, id)),
                Err(problem) => (Status::Error, refusal(&problem, id)),
            }
        };
        hosted.ring.around(id, Kind::Invoke, answered).await
    };
    ([(INVOCATION_ID, id.to_string())], work.to_the_end(recorded).await).into_response()
}

async fn answer(
    hosted: &Hosted,
    id: Uuid,
    headers: &HeaderMap,
    body: Body,
) -> Result<Box<RawValue>, Problem> {
    let _slot = hosted.capacity.try_acquire().map_err(|_| {
        Problem::unavailable(
            "overloaded",
            format_args!("{MAX_IN_FLIGHT} invocations are open; this one did not run"),
        )
    })?;
    let body = hosted.bodies.read(body).await?;
    let request: Box<RawValue> = serde_json::from_slice(&body).map_err(body::malformed)?;
    if !is_object(&request) || json::depth(&request) > MAX_JSON_DEPTH {
        let detail = format!("the body must be a JSON object, nested at most {MAX_JSON_DEPTH} deep");
        return Err(Problem::bad_request("invalid_request", detail));
    }
    let invoked = hosted.invoke(id, correlation_id(headers)?, &hosted.handler.handle, request).await;
    invoked.map_err(|failure| match failure {
        Failure::Unfit(cause) => Problem::bad_request("invalid_request", cause),
        Failure::TimedOut(detail) => Problem::new(StatusCode::GATEWAY_TIMEOUT, "timeout", detail),
        Failure::Failed(_) => {
            let detail = "the handler failed; the agent's log has more, under the invocation's id";
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "handler_failed", detail)
        }
    })
}

fn refusal(problem: &Problem, id: Uuid) -> Response {
    let mut body = json!(problem);
    body["invocation_id"] = json!(id);
    problem.respond_with(([(CONTENT_TYPE, "application/problem+json")], Json(body)))
}
