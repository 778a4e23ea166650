//! A handler's tools as an MCP server, on the gateway's own transport.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, HeaderName, Method, StatusCode},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use toolgate_events::CorrelationId;
use uuid::Uuid;

use super::{
    Hosted,
    handler::Offer,
    invocation::{Failure, INVOCATION_ID, MAX_JSON_DEPTH},
    ring::{Kind, Status},
};
use crate::{
    agent::{ToolResult, result::MAY_HAVE_RUN, tool::is_object},
    http::{Problem, correlation_id},
    json,
    mcp::{
        protocol::{ToolCall, as_object},
        transport::{
            Answer, Changes, Client, Era, Fields, Filter, Incoming, Rejection, Request, RpcError, Service,
        },
    },
};

struct Tools {
    hosted: Arc<Hosted>,
    offer: Arc<Offer>,
    session: Option<CorrelationId>,
}

enum Operation {
    List,
    Call(Uuid, Fields),
}

pub async fn serve(
    State(hosted): State<Arc<Hosted>>,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Rejection> {
    let Some(offer) = hosted.handler.tools.clone() else {
        let detail = "this agent offers no tools; a handler.py needs both TOOLS and handle_tool for that";
        return Ok(Problem::new(StatusCode::NOT_FOUND, "mcp_not_available", detail).into_response());
    };
    let tools = Tools { hosted: hosted.clone(), offer, session: correlation_id(&headers)? };
    match method {
        Method::POST => {
            let incoming = Incoming::parse(&hosted.bodies.read(body).await?)?;
            Ok(hosted.transport.post(tools, &headers, incoming).await?.await)
        }
        Method::DELETE => Ok(hosted.transport.delete(tools, &headers).await?.into_response()),
        _ => hosted.transport.get(tools, &headers).await,
    }
}

impl Tools {
    async fn call(
        &self,
        id: Uuid,
        fields: Fields,
        client: &Client,
    ) -> Result<(Status, ToolResult), RpcError> {
        let call = ToolCall::of(fields)?;
        let unknown = || RpcError::invalid_params(format_args!("there is no tool named {:.200}", call.name));
        let function = self.offer.functions.get(&call.name).ok_or_else(unknown)?;
        let arguments = as_object(call.arguments.as_deref()).into_owned();
        if !is_object(&arguments) || json::depth(&arguments) > MAX_JSON_DEPTH {
            let rule = format!("arguments must be an object, nested at most {MAX_JSON_DEPTH} deep");
            return Err(RpcError::invalid_params(rule));
        }
        let invoked = self.hosted.invoke(id, self.session.clone(), function, arguments);
        Ok(match client.cancelled.run_until_cancelled(invoked).await {
            None => (Status::Cancelled, ToolResult::error(format_args!("It was cancelled. {MAY_HAVE_RUN}"))),
            Some(Ok(value)) => {
                let result = ToolResult::of_value(value);
                (if result.is_error { Status::Error } else { Status::Ok }, result)
            }
            Some(Err(Failure::Unfit(cause))) => (Status::Error, ToolResult::error(cause)),
            Some(Err(Failure::Failed(cause))) => {
                (Status::Error, ToolResult::error(format_args!("{cause:#}")))
            }
            Some(Err(Failure::TimedOut(cause))) => {
                (Status::Timeout, ToolResult::error(format_args!("{cause}. {MAY_HAVE_RUN}")))
            }
        })
    }
}

impl Service for Tools {
    type Operation = Operation;

    async fn capabilities(&self) -> Result<Value, Problem> {
        Ok(json!({"tools": {}}))
    }

    fn read(&self, request: &Request, fields: Fields, _: Era, _: &HeaderMap) -> Result<Operation, RpcError> {
        match request.method.as_str() {
            "tools/list" => Ok(Operation::List),
            "tools/call" => Ok(Operation::Call(Uuid::now_v7(), fields)),
            other => Err(RpcError::method_not_found(other)),
        }
    }

    fn receipt(operation: &Operation) -> Option<(HeaderName, Uuid)> {
        let Operation::Call(id, _) = operation else { return None };
        Some((HeaderName::from_static(INVOCATION_ID), *id))
    }

    fn turn_away(&self, operation: &Operation) -> bool {
        if let Operation::Call(id, _) = operation {
            self.hosted.ring.enter(*id, Kind::ToolCall, Status::Error, Some(0));
        }
        true
    }

    async fn perform(&self, operation: Operation, client: &Client) -> Answer {
        let Operation::Call(id, fields) = operation else { return Ok(self.offer.listing.clone()) };
        let answered = async {
            match self.call(id, fields, client).await {
                Ok((status, result)) => (status, Ok(result.for_mcp())),
                Err(error) => (Status::Error, Err(error)),
            }
        };
        self.hosted.ring.around(id, Kind::ToolCall, answered).await
    }

    fn tools_can_change(&self) -> bool {
        false
    }

    async fn changes(self, filter: &mut Filter) -> Result<Changes, RpcError> {
        *filter = Filter::default();
        Ok(stream::pending().boxed())
    }

    /// A session holds nothing, so any is accepted, and so is none. Its id only lets a client cancel.
    async fn open_session(&self) -> Result<Option<Uuid>, Problem> {
        Ok(Some(Uuid::new_v4()))
    }

    async fn enter_session(&mut self, _: Option<Uuid>) -> bool {
        true
    }

    async fn close_session(&self) -> Result<(), Problem> {
        Ok(())
    }
}
