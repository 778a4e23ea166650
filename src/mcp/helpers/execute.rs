//! `execute_tool`: reads what the model asked for, and puts it on the call path.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolgate_events::{RequestId, activity::Denial};

use super::{Conversation, given};
use crate::{
    calls::{Call, Found},
    mcp::{
        protocol::{ToolCall, as_object, refusal_result},
        relay::{self, Continuation},
        transport::{Answer, Client},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: String,
    arguments: Option<Box<RawValue>>,
    context: Option<String>,
    idempotency_key: Option<String>,
}

impl Conversation {
    pub(in crate::mcp) async fn execute(
        &self,
        request: &ToolCall,
        continuation: Continuation,
        request_id: RequestId,
        client: &Client,
    ) -> Answer {
        let Arguments { name, arguments, context, idempotency_key } = match request
            .nested_arguments::<Arguments>()
        {
            Ok((read, nested)) => Arguments { arguments: nested.or(read.arguments), ..read },
            Err(refusal) => {
                self.deny(request_id, &action_of(request), &self.gateway.view(), Denial::InvalidArguments);
                return Ok(refusal_result(&refusal));
            }
        };
        let (mut context, arguments) =
            (self.context_named(context.as_deref()).await, as_object(arguments.as_deref()));
        if let Some(id) =
            context.as_deref().filter(|context| self.may_be_behind(context, &name)).map(|it| it.id)
        {
            context = Box::pin(self.gateway.contexts.enter_afresh(self.actor, id)).await.map(Cow::Owned);
        }
        let call = self.call(&name, Found::BySearch(context.as_deref()), &arguments);
        let call = Call { idempotency_key: given(idempotency_key.as_deref()), ..call };
        relay::tool_answer(relay::carry(&call, request_id, continuation, client).await, client.era)
    }
}

/// The action that a request names, whatever else is wrong with it.
pub fn action_of(request: &ToolCall) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    request.arguments().map(|Named { name }| name).unwrap_or_default()
}
