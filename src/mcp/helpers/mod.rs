//! The three helpers that are all an agent is given: search, execute and connections.

mod connections;
mod execute;
mod search;

use std::sync::{Arc, LazyLock};

pub use execute::record_turned_away;
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;
use toolgate_events::{Actor, CorrelationId, RequestId, control::TokenKind, now};
use toolgate_projections::{Caller, Context, ControlView, Reach};

use super::{
    jsonrpc::{Request, RpcError},
    protocol::{ToolCall, refusal_result},
};
use crate::{calls::Refusal, gateway::Gateway, json, upstream::Progress};

static TOOLS: LazyLock<Box<RawValue>> = LazyLock::new(|| {
    json::minify(serde_json::from_str(include_str!("tools.json")).expect("tools.json is JSON"))
});

/// Who is asking, and in which conversation. How the client named the context is the transport's business.
pub struct Conversation {
    pub gateway: Arc<Gateway>,
    pub actor: Actor,
    pub context: Context,
    pub session: Option<CorrelationId>,
}

pub enum Operation {
    Ping,
    ListTools,
    Search(ToolCall),
    Execute(ToolCall, RequestId),
    Connections(ToolCall),
}

impl Operation {
    pub fn of(request: &Request) -> Result<Self, RpcError> {
        match request.method.as_str() {
            "ping" => Ok(Self::Ping),
            "tools/list" => Ok(Self::ListTools),
            "tools/call" => Self::helper(request.params()?),
            method => Err(RpcError::method_not_found(method)),
        }
    }

    fn helper(call: ToolCall) -> Result<Self, RpcError> {
        match call.name.as_str() {
            "search_tools" => Ok(Self::Search(call)),
            "execute_tool" => Ok(Self::Execute(call, RequestId::generate())),
            "connections" => Ok(Self::Connections(call)),
            _ => Err(RpcError::invalid_params(
                "unknown tool: find actions with search_tools and run them with execute_tool",
            )),
        }
    }

    /// Its id in Activity, if it is recorded there.
    pub fn request_id(&self) -> Option<RequestId> {
        if let Self::Execute(_, id) = self { Some(*id) } else { None }
    }

    pub fn progress_token(&self) -> Option<&RawValue> {
        if let Self::Execute(call, _) = self { call.progress_token() } else { None }
    }
}

impl Conversation {
    pub async fn perform(
        &self,
        operation: Operation,
        progress: Option<mpsc::Sender<Progress>>,
    ) -> Box<RawValue> {
        let outcome = match operation {
            Operation::Ping => Ok(json::raw(&json!({}))),
            Operation::ListTools => Ok(TOOLS.clone()),
            Operation::Search(call) => self.search(&call).await,
            Operation::Execute(call, request_id) => self.execute(&call, request_id, progress).await,
            Operation::Connections(call) => self.connections(&call).await,
        };
        outcome.unwrap_or_else(|refusal| refusal_result(&refusal))
    }

    /// The servers that the caller reaches, or the one of them that `only` names.
    fn reaches<'a>(&self, view: &'a ControlView, only: Option<&str>) -> Result<Vec<Reach<'a>>, Refusal> {
        let caller = Caller::holding(view, self.actor.token, TokenKind::Mcp, now());
        let all: Vec<_> = caller.into_iter().flat_map(|caller| caller.reaches(view)).collect();
        let Some(only) = given(only) else { return Ok(all) };
        match all.iter().find(|reach| reach.server().name.eq_ignore_ascii_case(only)) {
            Some(reach) => Ok(vec![*reach]),
            None => {
                let names: Vec<&str> = all.iter().map(|reach| &*reach.server().name).collect();
                Err(Refusal::invalid_arguments(format_args!("server must be one of [{}]", names.join(", "))))
            }
        }
    }
}

/// Models often send an empty string for an argument that they mean to leave out.
fn given(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}
