//! The gateway's three MCP endpoints: admits a request, and hands its conversation to the transport.

use std::{mem, sync::Arc};

use axum::{
    extract::Request,
    http::{Method, header::ALLOW, request::Parts},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use toolgate_events::{Actor, control::TokenKind};

use super::{
    conversation::{Conversation, Offer},
    transport::{Incoming, Rejection, Transport},
};
use crate::{
    apps::challenge,
    gateway::Gateway,
    http::{Problem, auth, correlation_id},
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
        let (mut parts, body) = request.into_parts();
        if !matches!(parts.method, Method::POST | Method::GET | Method::DELETE) {
            return Ok(([(ALLOW, "POST, GET, DELETE")], Problem::method_not_allowed()).into_response());
        }
        let (gateway, transport) = (&self.gateway, &self.transport);
        let actor = auth::identify(&gateway.log, &gateway.view(), &parts.headers)
            .map_err(|problem| Rejection::challenging(problem, challenge(gateway, &parts)))?;
        let incoming = match parts.method {
            Method::POST => {
                let body = auth::read_body(gateway, actor, TokenKind::Mcp, body).await;
                Some(body.and_then(|body| Incoming::parse(&body)))
            }
            _ => None,
        };
        let conversation = self.admit(actor, offer, &parts, incoming.as_ref())?;
        let (headers, is_delete) = (mem::take(&mut parts.headers), parts.method == Method::DELETE);
        // The path shares the connection's read buffer, which a long call should not hold.
        drop(parts);
        match incoming {
            Some(incoming) => transport.post(conversation, headers, incoming?).await,
            None if is_delete => {
                Ok(Box::pin(transport.delete(conversation, &headers)).await?.into_response())
            }
            None => Box::pin(transport.get(conversation, &headers)).await,
        }
    }

    /// It follows the reading of the body, so that a slow sender cannot carry old rules past a revocation.
    fn admit(
        &self,
        actor: Actor,
        offer: Offer,
        parts: &Parts,
        incoming: Option<&Result<Incoming, Problem>>,
    ) -> Result<Conversation, Rejection> {
        let gateway = &self.gateway;
        // A call is refused on its own path, which says that it was not sent.
        if let Err(error) = gateway.log.fleet().check()
            && !matches!(incoming, Some(Ok(sent)) if sent.requests.iter().all(|it| it.method == "tools/call"))
        {
            return Err(Problem::from(error).into());
        }
        let (session, bad_session) = match correlation_id(&parts.headers) {
            Ok(session) => (session, None),
            Err(problem) => (None, Some(problem)),
        };
        let view = gateway.view();
        let conversation = Conversation { gateway: gateway.clone(), actor, offer, context: None, session };
        auth::admit(&view, actor, TokenKind::Mcp).map_err(|problem| {
            incoming.inspect(|incoming| conversation.record_turned_away(&view, incoming));
            Rejection::challenging(problem, challenge(gateway, parts))
        })?;
        bad_session.map_or(Ok(conversation), |problem| Err(problem.into()))
    }
}
