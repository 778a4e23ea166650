//! One caller at one endpoint: what the gateway offers on the transport.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, StatusCode};
use serde_json::{Value, json, value::RawValue};
use toolgate_events::{
    Actor, ContextId, CorrelationId, RequestId,
    activity::Denial,
    control::{Permission, TokenKind},
    now,
};
use toolgate_projections::{Caller, Context, ControlView};
use uuid::Uuid;

use super::{
    direct::Reading,
    helpers,
    protocol::{ToolCall, refusal_result},
    relay::Continuation,
    transport::{Answer, Changes, Client, Era, Fields, Filter, Incoming, Request, RpcError, Service, Signal},
};
use crate::{
    calls::{Call, Found},
    commands::CommandError,
    gateway::Gateway,
    http::{Problem, auth},
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct Conversation {
    pub gateway: Arc<Gateway>,
    pub actor: Actor,
    pub offer: Offer,
    /// A legacy client's session.
    pub context: Option<Context>,
    pub session: Option<CorrelationId>,
}

pub enum Offer {
    /// Search, execute and connections.
    Helpers,
    /// Every allowed action, as `server__tool`.
    Tools,
    /// The server of this name, as the caller typed it.
    Server(String),
}

pub enum Operation {
    ListTools,
    Search(ToolCall),
    Connections(ToolCall),
    Execute(ToolCall, Continuation, RequestId),
    /// A listed tool, under its action's name.
    Call(ToolCall, Continuation, RequestId),
    Read(Box<Reading>),
    /// A resource's URI, and whether the session wants its updates from now on.
    Subscribe(String, bool),
}

impl Service for Conversation {
    type Operation = Operation;

    async fn capabilities(&self) -> Result<Value, Problem> {
        let view = self.gateway.view();
        self.check_welcome(&view)?;
        let mut capabilities = json!({"tools": {}});
        if self.tools_can_change() {
            capabilities["tools"]["listChanged"] = true.into();
        }
        if let Offer::Server(server) = &self.offer {
            self.declare(&view, server, &mut capabilities).await;
        }
        Ok(capabilities)
    }

    fn read(
        &self,
        request: &Request,
        fields: Fields,
        era: Era,
        headers: &HeaderMap,
    ) -> Result<Operation, RpcError> {
        let operation = self.operation(request, fields)?;
        if let (Era::Modern, Operation::Call(call, ..)) = (era, &operation) {
            self.check_mirrored_arguments(call, headers)?;
        }
        Ok(operation)
    }

    fn receipt(operation: &Operation) -> Option<(HeaderName, Uuid)> {
        let id = match operation {
            Operation::Execute(.., id) | Operation::Call(.., id) => *id,
            Operation::Read(reading) => reading.recorded_as?,
            _ => return None,
        };
        Some((REQUEST_ID, id.0))
    }

    async fn perform(&self, operation: Operation, client: &Client) -> Answer {
        let helped = match operation {
            Operation::Execute(call, continuation, id) => {
                return self.execute(&call, continuation, id, client).await;
            }
            Operation::Call(call, continuation, id) => {
                return Box::pin(self.call_listed(&call, continuation, id, client)).await;
            }
            Operation::Read(reading) => return Box::pin(self.read_through(*reading, client)).await,
            Operation::Subscribe(uri, is_wanted) => {
                return Box::pin(self.set_subscribed(&uri, is_wanted)).await;
            }
            _ if let Err(error) = self.gateway.log.fleet().check() => {
                Err(crate::calls::Refusal::not_sent(error))
            }
            Operation::ListTools if matches!(self.offer, Offer::Helpers) => self.list_helpers(client.era),
            Operation::ListTools => Ok(Box::pin(self.list_tools(client.era)).await),
            Operation::Search(call) => Box::pin(self.search(&call)).await,
            Operation::Connections(call) => Box::pin(self.connections(&call)).await,
        };
        Ok(helped.unwrap_or_else(|refusal| refusal_result(&refusal)))
    }

    fn tools_can_change(&self) -> bool {
        !matches!(self.offer, Offer::Helpers)
    }

    async fn changes(self, filter: &mut Filter) -> Result<Changes, RpcError> {
        self.watch(filter).await
    }

    async fn open_session(&self) -> Result<Option<Uuid>, Problem> {
        let id = ContextId::generate();
        self.gateway.contexts.begin(self.actor, id).await?;
        Ok(Some(id.0))
    }

    async fn enter_session(&mut self, id: Option<Uuid>) -> bool {
        let Some(id) = id else { return false };
        self.context = self.gateway.contexts.enter(self.actor, ContextId(id)).await;
        self.context.is_some()
    }

    async fn pass_on(&self, session: Uuid, signal: Signal) {
        self.gateway.signals.tell(&(session, signal)).await;
    }

    async fn close_session(&self) -> Result<(), Problem> {
        let Some(context) = &self.context else { return Ok(()) };
        Ok(self.gateway.contexts.end(self.actor, context.id).await?)
    }
}

impl Conversation {
    pub fn caller<'a>(&self, view: &'a ControlView) -> Option<Caller<'a>> {
        Caller::of_tools(view, self.actor.token, now()).ok()
    }

    pub fn call<'a>(&'a self, action: &'a str, found: Found<'a>, arguments: &'a RawValue) -> Call<'a> {
        Call {
            gateway: &self.gateway,
            actor: self.actor,
            session: self.session.as_ref(),
            action,
            found,
            arguments,
            idempotency_key: None,
            approval: None,
        }
    }

    /// Records a call that was refused before it came to the call path.
    pub fn deny(&self, request_id: RequestId, action: &str, view: &ControlView, reason: Denial) {
        self.call(action, Found::InListing, RawValue::NULL).deny(request_id, view, reason);
    }

    /// Records the calls of a token that was once good for them. They are answered 401, but belong in Activity.
    pub fn record_turned_away(&self, view: &ControlView, incoming: &Result<Incoming, Problem>) {
        let token = self.actor.token;
        let was_good = view.tokens.get(&token).is_some_and(|token| token.issued.kind == TokenKind::Mcp);
        let (true, Err(reason)) = (was_good, Caller::holding(view, token, TokenKind::Mcp, now())) else {
            return;
        };
        let requests = match incoming {
            Ok(incoming) => &incoming.requests,
            // It was left unread, and is most likely a call.
            Err(problem) if problem.status == StatusCode::PAYLOAD_TOO_LARGE => {
                return self.deny(RequestId::generate(), "", view, reason);
            }
            Err(_) => return,
        };
        for request in requests {
            match request.fields().and_then(|fields| self.operation(request, fields)) {
                Ok(Operation::Execute(call, _, id)) => {
                    self.deny(id, &helpers::action_of(&call), view, reason)
                }
                Ok(Operation::Call(call, _, id)) => self.deny(id, &call.name, view, reason),
                Ok(Operation::Read(reading)) if let Some(id) = reading.recorded_as => {
                    self.reader(&reading).deny(id, view, reason);
                }
                _ => {}
            }
        }
    }

    fn operation(&self, request: &Request, mut fields: Fields) -> Result<Operation, RpcError> {
        let continuation = Continuation::take_from(&mut fields)?;
        match (request.method.as_str(), &self.offer) {
            ("tools/list", _) => Ok(Operation::ListTools),
            ("tools/call", Offer::Helpers) => helpers::operation(ToolCall::of(fields)?, continuation),
            ("tools/call", _) => {
                let mut call = ToolCall::of(fields)?;
                call.name = self.action_listed_as(&call.name);
                Ok(Operation::Call(call, continuation, RequestId::generate()))
            }
            (method @ ("resources/subscribe" | "resources/unsubscribe"), Offer::Server(_))
                if self.context.is_some() =>
            {
                let uri = fields
                    .uri
                    .ok_or_else(|| RpcError::invalid_params("invalid params: missing field `uri`"))?;
                Ok(Operation::Subscribe(uri, method == "resources/subscribe"))
            }
            (_, Offer::Server(server)) => {
                Ok(Operation::Read(Reading::of(server, request, fields, continuation)?.into()))
            }
            (method, _) => Err(RpcError::method_not_found(method)),
        }
    }

    /// A server that the caller does not reach looks like none at all.
    fn check_welcome(&self, view: &ControlView) -> Result<(), Problem> {
        if !auth::admit(view, self.actor, TokenKind::Mcp)?.member.has(Permission::McpUse) {
            Err(CommandError::Forbidden(Permission::McpUse).into())
        } else if matches!(self.offer, Offer::Server(_)) && self.offered(view).next().is_none() {
            Err(Problem::not_found("server"))
        } else {
            Ok(())
        }
    }
}
