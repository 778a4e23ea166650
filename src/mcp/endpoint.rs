//! `/mcp`: admits a request, finds its conversation, and hands it to the helpers.

use std::sync::Arc;

use axum::{
    extract::{Request as HttpRequest, State},
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use toolgate_events::{
    Actor, CorrelationId, InvalidName,
    control::{Permission, TokenKind},
};
use toolgate_projections::Context;

use super::{
    helpers::{self, Conversation, Operation},
    jsonrpc::{self, Incoming, Request},
    protocol,
    transport::{self, Accept, Rejection},
};
use crate::{
    commands::CommandError,
    gateway::Gateway,
    http::{Problem, auth, body},
};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const CORRELATION_ID: HeaderName = HeaderName::from_static("x-session-id");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// Progress that a slow client has not read yet. Beyond this it is dropped.
const PROGRESS_BACKLOG: usize = 256;

pub async fn post(State(gateway): State<Arc<Gateway>>, request: HttpRequest) -> Result<Response, Rejection> {
    let (parts, body) = request.into_parts();
    let headers = &parts.headers;
    let actor = auth::identify(&gateway.log, &gateway.view(), headers)?;
    let incoming = body::read(body, gateway.settings.limits.max_request_bytes)
        .await
        .and_then(|body| Incoming::parse(&body));
    let session = correlation_id(headers);

    // After the body is read, so that a slow sender cannot carry old rules past a revocation.
    let view = gateway.view();
    let caller = auth::admit(&view, actor, TokenKind::Mcp).inspect_err(|_| {
        let requests = incoming.iter().flat_map(|incoming| &incoming.requests);
        let session = session.as_ref().ok().and_then(Option::as_ref);
        requests.for_each(|request| helpers::record_turned_away(&gateway, &view, actor, session, request));
    })?;
    let (Incoming { mut requests, is_batch }, session, accept) = (incoming?, session?, Accept::of(headers)?);

    if let [request] = requests.as_slice()
        && request.method == "initialize"
        && !is_batch
    {
        if !caller.member.has(Permission::McpUse) {
            return Err(CommandError::Forbidden(Permission::McpUse).into());
        }
        return initialize(&gateway, actor, request, accept).await;
    }
    protocol::check_version(headers, is_batch)?;
    let context = context(&gateway, actor, headers).await?;
    let slots = reserve(&gateway, requests.len())?;
    let conversation = Conversation { gateway: gateway.clone(), actor, context, session };
    Ok(match requests.pop() {
        None => StatusCode::ACCEPTED.into_response(),
        Some(request) if !is_batch => answer_one(&gateway, conversation, request, accept, slots).await,
        Some(last) => {
            requests.push(last);
            accept.reply(gateway.work.to_the_end(answer_batch(conversation, requests, slots)).await)
        }
    })
}

pub async fn delete(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> Result<StatusCode, Rejection> {
    let actor = authenticate(&gateway, &headers)?;
    let context = context(&gateway, actor, &headers).await?;
    gateway.contexts.end(actor, context.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The helpers never change, so there is nothing to stream outside a call.
pub async fn get(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Rejection> {
    authenticate(&gateway, &headers)?;
    Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST, DELETE")]))
}

async fn initialize(
    gateway: &Gateway,
    actor: Actor,
    request: &Request,
    accept: Accept,
) -> Result<Response, Rejection> {
    let answer = protocol::initialize(request);
    let context = if answer.is_ok() { Some(gateway.contexts.begin(actor).await?) } else { None };
    let session_id = context.map(|context| [(SESSION_ID, context.to_string())]);
    Ok((session_id, accept.reply(jsonrpc::response(&request.id, &answer))).into_response())
}

async fn answer_one(
    gateway: &Gateway,
    conversation: Conversation,
    request: Request,
    accept: Accept,
    slots: OwnedSemaphorePermit,
) -> Response {
    let operation = match Operation::of(&request) {
        Ok(operation) => operation,
        Err(error) => return accept.reply(jsonrpc::response(&request.id, &Err(error))),
    };
    let request_id = operation.request_id().map(|id| [(REQUEST_ID, id.to_string())]);
    let progress_token = operation.progress_token().filter(|_| accept.events).map(ToOwned::to_owned);
    let (sender, receiver) = progress_token.is_some().then(|| mpsc::channel(PROGRESS_BACKLOG)).unzip();
    let id = request.id;
    let answer = gateway.work.to_the_end(async move {
        let _slots = slots;
        jsonrpc::response(&id, &Ok(conversation.perform(operation, sender).await))
    });
    let response = match progress_token.zip(receiver) {
        None => accept.reply(answer.await),
        Some((token, mut receiver)) => {
            let progress = stream::poll_fn(move |task| receiver.poll_recv(task));
            let notify = move |progress: crate::upstream::Progress| {
                jsonrpc::notification("notifications/progress", &progress.params(&token))
            };
            transport::reply_after(progress.map(notify), answer)
        }
    };
    (request_id, response).into_response()
}

async fn answer_batch(
    conversation: Conversation,
    requests: Vec<Request>,
    _slots: OwnedSemaphorePermit,
) -> String {
    let answers = requests.iter().map(async |request| {
        let answer = async { Ok(conversation.perform(Operation::of(request)?, None).await) };
        jsonrpc::response(&request.id, &answer.await)
    });
    format!("[{}]", join_all(answers).await.join(","))
}

fn authenticate(gateway: &Gateway, headers: &HeaderMap) -> Result<Actor, Problem> {
    let view = gateway.view();
    let actor = auth::identify(&gateway.log, &view, headers)?;
    auth::admit(&view, actor, TokenKind::Mcp).map(|_| actor)
}

async fn context(gateway: &Gateway, actor: Actor, headers: &HeaderMap) -> Result<Context, Problem> {
    let missing = || {
        Problem::bad_request("session_required", "send the Mcp-Session-Id header that initialize returned")
    };
    let unknown = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "session_not_found",
            "this session has ended or is not yours; initialize again",
        )
    };
    let id = headers.get(SESSION_ID).ok_or_else(missing)?;
    let id = id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(unknown)?;
    gateway.contexts.enter(actor, id).await.ok_or_else(unknown)
}

fn correlation_id(headers: &HeaderMap) -> Result<Option<CorrelationId>, Problem> {
    let parsed = headers.get(CORRELATION_ID).map(|id| id.to_str().unwrap_or_default().parse()).transpose();
    parsed.map_err(|rule: InvalidName| {
        Problem::bad_request("invalid_request", format_args!("X-Session-Id: {rule}"))
    })
}

fn reserve(gateway: &Gateway, requests: usize) -> Result<OwnedSemaphorePermit, Problem> {
    gateway.capacity.clone().try_acquire_many_owned(requests.try_into().unwrap_or(u32::MAX)).map_err(|_| {
        let limit = gateway.settings.limits.max_calls_in_flight;
        Problem::unavailable(
            "overloaded",
            format_args!("the limit of {limit} calls in flight is reached; nothing was sent"),
        )
    })
}
