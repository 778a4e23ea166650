//! The gateway's three MCP endpoints: admits a request, and hands its conversation to the transport.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, Request, State},
    http::Method,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use toolgate_events::control::TokenKind;

use super::{
    conversation::{Conversation, Offer},
    transport::{Incoming, Rejection, Transport},
};
use crate::{
    apps::challenge,
    gateway::Gateway,
    http::{auth, body, correlation_id},
};

const METHODS: MethodFilter = MethodFilter::POST.or(MethodFilter::GET).or(MethodFilter::DELETE);

type Parts = State<(Arc<Gateway>, Arc<Transport>)>;

pub fn router(gateway: &Arc<Gateway>) -> Router<Arc<Gateway>> {
    let transport = Transport::new(gateway.work.clone(), gateway.capacity.clone());
    let one_server = |parts, Path(name), request| serve(parts, Offer::Server(name), request);
    Router::new()
        .route("/mcp", on(METHODS, |parts, request| serve(parts, Offer::Helpers, request)))
        .route("/mcp/tools", on(METHODS, |parts, request| serve(parts, Offer::Tools, request)))
        .route("/mcp/servers/{name}", on(METHODS, one_server))
        .with_state((gateway.clone(), transport))
}

async fn serve(
    State((gateway, transport)): Parts,
    offer: Offer,
    request: Request,
) -> Result<Response, Rejection> {
    let (parts, body) = request.into_parts();
    let headers = &parts.headers;
    let actor = auth::identify(&gateway.log, &gateway.view(), headers)
        .map_err(|problem| Rejection::challenging(problem, challenge(&gateway, &parts)))?;
    let incoming = match parts.method {
        Method::POST => {
            let body = body::read(body, gateway.settings.limits.max_request_bytes).await;
            Some(body.and_then(|body| Incoming::parse(&body)))
        }
        _ => None,
    };
    let (session, bad_session) = match correlation_id(headers) {
        Ok(session) => (session, None),
        Err(problem) => (None, Some(problem)),
    };

    // After the body is read, so that a slow sender cannot carry old rules past a revocation.
    let view = gateway.view();
    let conversation = Conversation { gateway, actor, offer, context: None, session };
    auth::admit(&view, actor, TokenKind::Mcp).map_err(|problem| {
        let requests = incoming.iter().flatten().flat_map(|incoming| &incoming.requests);
        requests.for_each(|request| conversation.record_turned_away(&view, request));
        Rejection::challenging(problem, challenge(&conversation.gateway, &parts))
    })?;
    bad_session.map_or(Ok(()), Err)?;
    match incoming {
        Some(incoming) => transport.post(conversation, headers, incoming?).await,
        None if parts.method == Method::DELETE => {
            Ok(transport.delete(conversation, headers).await?.into_response())
        }
        None => transport.get(conversation, headers).await,
    }
}
