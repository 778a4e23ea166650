//! The three helpers that are all an agent is given: search, execute and connections.

mod connections;
mod context;
mod execute;
mod search;

use std::sync::LazyLock;

pub use execute::action_of;
use serde_json::value::RawValue;
use toolgate_events::RequestId;
use toolgate_projections::{ControlView, Reach};

use super::{
    conversation::{Conversation, Operation},
    protocol::ToolCall,
    relay::Continuation,
    transport::{Era, RpcError},
};
use crate::{calls::Refusal, discovery::services, json};

static TOOLS: LazyLock<Box<RawValue>> = LazyLock::new(|| {
    json::minify(serde_json::from_str(include_str!("tools.json")).expect("tools.json is JSON"))
});

pub fn operation(call: ToolCall, continuation: Continuation) -> Result<Operation, RpcError> {
    match call.name.as_str() {
        "search_tools" => Ok(Operation::Search(call)),
        "execute_tool" => Ok(Operation::Execute(call, continuation, RequestId::generate())),
        "connections" => Ok(Operation::Connections(call)),
        _ => Err(RpcError::invalid_params(
            "unknown tool: find actions with search_tools and run them with execute_tool",
        )),
    }
}

impl Conversation {
    /// The helpers' definitions, which name the caller's services.
    pub fn list_helpers(&self, era: Era) -> Result<Box<RawValue>, Refusal> {
        let tools = match era {
            Era::Legacy => &TOOLS,
            Era::Modern => &context::TOOLS_WITH_CONTEXT,
        };
        let view = self.gateway.view();
        let names: Vec<&str> = self.reaches(&view, None)?.iter().map(|reach| &*reach.server().name).collect();
        let tools = tools.get().replace("{services}", &services::sentence(&names));
        Ok(RawValue::from_string(tools).expect("a server's name needs no escape in JSON"))
    }

    /// The servers that the caller reaches, or the one of them that `only` names.
    fn reaches<'a>(&self, view: &'a ControlView, only: Option<&str>) -> Result<Vec<Reach<'a>>, Refusal> {
        let all: Vec<_> = self.caller(view).into_iter().flat_map(|caller| caller.reaches(view)).collect();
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
