//! `/v1/chat/completions` and `/v1/models`

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use toolgate_events::{Actor, RequestId, activity::Denial, control::TokenKind, now};
use toolgate_projections::{Caller, ControlView, ModelPermit, authorize_model};

use super::{
    completion::{Answer, Completion},
    error::ModelError,
    permits,
    request::ChatRequest,
};
use crate::{
    gateway::Gateway,
    http::{Problem, auth, correlation_id},
};

type Shared = State<Arc<Gateway>>;

pub fn router() -> Router<Arc<Gateway>> {
    let unserved = |status, code| {
        move || async move {
            let served = "the gateway serves POST /v1/chat/completions and GET /v1/models";
            ModelError(Problem::new(status, code, served))
        }
    };
    Router::new()
        .route("/v1/chat/completions", post(complete))
        .route("/v1/models", get(list_models))
        .route("/v1/models/{*name}", get(show_model))
        .method_not_allowed_fallback(unserved(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"))
        .route("/v1/{*other}", any(unserved(StatusCode::NOT_FOUND, "not_found")))
}

async fn complete(State(gateway): Shared, request: Request) -> impl IntoResponse {
    let request_id = RequestId::generate();
    ([("x-request-id", request_id.to_string())], answer(gateway, request_id, request).await)
}

async fn answer(
    gateway: Arc<Gateway>,
    request_id: RequestId,
    request: Request,
) -> Result<Response, ModelError> {
    let (parts, body) = request.into_parts();
    let actor = auth::identify(&gateway.log, &gateway.view(), &parts.headers)?;
    let request = auth::read_body(&gateway, actor, TokenKind::Model, body).await.and_then(ChatRequest::parse);
    let (view, session) = (gateway.view(), correlation_id(&parts.headers));
    let completion = |request, session| Completion { gateway, actor, request_id, session, request };
    if let Err(reason) = Caller::holding(&view, actor.token, TokenKind::Model, now()) {
        completion(request.unwrap_or_default(), session.unwrap_or_default()).deny(&view, reason);
        return Err(auth::turn_away(reason, TokenKind::Model).into());
    }
    Ok(match completion(request?, session?).run().await? {
        Answer::Whole(status, headers, body) => {
            (status, headers, [(header::CONTENT_TYPE, "application/json")], body).into_response()
        }
        Answer::Stream(mut events) => {
            let headers = [
                ("content-type", "text/event-stream"),
                ("cache-control", "no-store"),
                ("x-accel-buffering", "no"),
            ];
            let events = stream::poll_fn(move |context| events.poll_recv(context));
            (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
        }
    })
}

async fn list_models(State(gateway): Shared, headers: HeaderMap) -> Result<Json<Value>, ModelError> {
    let (view, actor) = admit(&gateway, &headers)?;
    let models: Vec<_> = permits(&view, actor.token).map(describe).collect();
    Ok(Json(json!({"object": "list", "data": models})))
}

async fn show_model(
    State(gateway): Shared,
    headers: HeaderMap,
    name: Result<Path<String>, axum::extract::rejection::PathRejection>,
) -> Result<Json<Value>, ModelError> {
    let (view, actor) = admit(&gateway, &headers)?;
    let name = name.map_err(|_| Denial::UnknownModel);
    let permit = name.and_then(|name| authorize_model(&view, actor.token, &name, now()));
    permit.map(describe).map(Json).map_err(ModelError::denied)
}

fn admit(gateway: &Gateway, headers: &HeaderMap) -> Result<(Arc<ControlView>, Actor), Problem> {
    gateway.log.fleet().check()?;
    let view = gateway.view();
    let actor = auth::identify(&gateway.log, &view, headers)?;
    auth::admit(&view, actor, TokenKind::Model)?;
    Ok((view, actor))
}

fn describe(ModelPermit { provider, model, .. }: ModelPermit<'_>) -> Value {
    json!({"id": model, "object": "model", "created": provider.added_at.timestamp(), "owned_by": provider.name})
}
