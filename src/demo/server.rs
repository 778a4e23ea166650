//! The sample shop as an MCP server, on the gateway's own transport.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, HeaderName},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::shop::Shop;
use crate::{
    gateway::Work,
    http::{Listener, Problem},
    json,
    mcp::{
        protocol::ToolCall,
        transport::{
            Answer, Changes, Client, Era, Fields, Filter, Incoming, Rejection, Request, RpcError, Service,
            Transport,
        },
    },
};

const MOST_IN_FLIGHT: usize = 256;

/// Serves until the gateway stops, and returns the URL. Its path is random, so that no web page can call it.
pub fn start(listener: Listener, work: &Work) -> String {
    let path = format!("/{}/mcp", Uuid::new_v4().simple());
    let url = format!("http://{}{path}", listener.address());
    let transport = Transport::new(work.clone(), Semaphore::new(MOST_IN_FLIGHT).into());
    let shop = Arc::new(Shop::new());
    let answer = move |headers: HeaderMap, body: Bytes| async move {
        Ok::<_, Rejection>(transport.post(shop, &headers, Incoming::parse(&body)?).await?.await)
    };
    let router = Router::new().route(&path, post(answer));
    work.in_background(async { listener.serve_until(router, std::future::pending::<()>()).await.0 });
    url
}

impl Service for Arc<Shop> {
    /// A call, or else the listing.
    type Operation = Option<ToolCall>;

    fn read(
        &self,
        request: &Request,
        fields: Fields,
        _: Era,
        _: &HeaderMap,
    ) -> Result<Self::Operation, RpcError> {
        match request.method.as_str() {
            "tools/list" => Ok(None),
            "tools/call" => ToolCall::of(fields).map(Some),
            other => Err(RpcError::method_not_found(other)),
        }
    }

    async fn perform(&self, operation: Self::Operation, _: &Client) -> Answer {
        let Some(call) = operation else {
            return Ok(json::minify(json::literal(include_str!("tools.json"))));
        };
        let done = self.call(&call.name, call.arguments().map_err(RpcError::invalid_params)?);
        let (is_error, text) = (done.is_err(), done.map_or_else(Into::into, |found| format!("{found:#}")));
        Ok(json::raw(&json!({"content": [{"type": "text", "text": text}], "isError": is_error})))
    }

    async fn capabilities(&self) -> Result<Value, Problem> {
        Ok(json!({"tools": {}}))
    }

    fn receipt(_: &Self::Operation) -> Option<(HeaderName, Uuid)> {
        None
    }

    async fn open_session(&self) -> Result<Option<Uuid>, Problem> {
        Ok(None)
    }

    async fn enter_session(&mut self, id: Option<Uuid>) -> bool {
        id.is_none()
    }

    async fn close_session(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn tools_can_change(&self) -> bool {
        false
    }

    async fn changes(self, filter: &mut Filter) -> Result<Changes, RpcError> {
        *filter = Filter::default();
        Ok(stream::pending().boxed())
    }
}
