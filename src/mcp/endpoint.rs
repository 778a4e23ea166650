//! The gateway's three MCP endpoints: admits a request, and hands its conversation to the transport.

use std::sync::Arc;

use axum::{
    extract::Request,
    http::{Method, header::ALLOW},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use toolgate_events::control::TokenKind;

use super::{
    conversation::{Conversation, Offer},
    transport::{Incoming, Rejection, Transport},
};
use crate::{
    apps::challenge,
    gateway::Gateway,
    http::{Problem, auth, body, correlation_id},
};

pub struct Endpoints {
    gateway: Arc<Gateway>,
    transport: Arc<Transport>,
}

impl Offer {
    /// What the endpoint at this path offers, if there is one.
    pub fn at(path: &str) -> Option<Self> {
        match path.strip_prefix("/mcp")? {
            "" => Some(Self::Helpers),
            "/tools" => Some(Self::Tools),
            rest => {
                let name =
                    rest.strip_prefix("/servers/").filter(|name| !name.is_empty() && !name.contains('/'))?;
                Some(Self::Server(percent_decode_str(name).decode_utf8_lossy().into()))
            }
        }
    }
}

impl Endpoints {
    pub fn new(gateway: &Arc<Gateway>) -> Self {
        let transport = Transport::new(gateway.work.clone(), gateway.capacity.clone());
        let own = transport.clone();
        gateway.signals.answer(&gateway.work, move |(session, signal)| {
            own.deliver(session, signal);
            std::future::ready(())
        });
        Self { gateway: gateway.clone(), transport }
    }

    pub async fn serve(&self, offer: Offer, request: Request) -> Result<Response, Rejection> {
        let (gateway, transport) = (self.gateway.clone(), &self.transport);
        let (parts, body) = request.into_parts();
        if !matches!(parts.method, Method::POST | Method::GET | Method::DELETE) {
            return Ok(([(ALLOW, "POST, GET, DELETE")], Problem::method_not_allowed()).into_response());
        }
        let headers = &parts.headers;
        let view = gateway.view();
        let actor = auth::identify(&gateway.log, &view, headers)
            .and_then(|actor| auth::admit_early(&view, actor, TokenKind::Mcp, &body).map(|()| actor))
            .map_err(|problem| Rejection::challenging(problem, challenge(&gateway, &parts)))?;
        drop(view);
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

        // A call is refused on its own path, which says that it was not sent.
        if let Err(error) = gateway.log.fleet().check()
            && !matches!(&incoming, Some(Ok(sent)) if sent.requests.iter().all(|it| it.method == "tools/call"))
        {
            return Err(Problem::from(error).into());
        }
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
                Ok(Box::pin(transport.delete(conversation, headers)).await?.into_response())
            }
            None => Box::pin(transport.get(conversation, headers)).await,
        }
    }
}
