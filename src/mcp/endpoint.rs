//! The gateway's three MCP endpoints: admits a request, and hands its conversation to the transport.

use std::sync::Arc;

use axum::{
    extract::Request,
    http::{Method, header::ALLOW, request::Parts},
};
use percent_encoding::percent_decode_str;
use toolgate_events::{Actor, control::TokenKind};

use super::{
    conversation::{Conversation, Offer},
    transport::{Answering, Incoming, Rejection, Transport, at_once},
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

    pub async fn begin(&self, offer: Offer, request: Request) -> Result<Answering, Rejection> {
        let (parts, body) = request.into_parts();
        if !matches!(parts.method, Method::POST | Method::GET | Method::DELETE) {
            return Ok(at_once(([(ALLOW, "POST, GET, DELETE")], Problem::method_not_allowed())));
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
        match incoming {
            Some(incoming) => transport.post(conversation, &parts.headers, incoming?).await,
            None if parts.method == Method::DELETE => {
                Box::pin(transport.delete(conversation, &parts.headers)).await.map(at_once)
            }
            None => Box::pin(transport.get(conversation, &parts.headers)).await.map(at_once),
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
