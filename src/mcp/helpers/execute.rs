//! `execute_tool`: reads what the model asked for, and puts it on the call path.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use toolgate_events::{Actor, CorrelationId, RequestId, activity::Denial, control::TokenKind, now};
use toolgate_projections::{Caller, ControlView};

use super::{Conversation, Operation};
use crate::{
    calls::{Call, Refusal},
    gateway::Gateway,
    mcp::{jsonrpc::Request, protocol::ToolCall},
    upstream::Progress,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

impl Conversation {
    pub(super) async fn execute(
        &self,
        request: &ToolCall,
        request_id: RequestId,
        progress: Option<mpsc::Sender<Progress>>,
    ) -> Result<Box<RawValue>, Refusal> {
        let call = Call {
            gateway: &self.gateway,
            request_id,
            actor: self.actor,
            session: self.session.as_ref(),
            action: "",
        };
        let Arguments { name, arguments } = request.arguments().inspect_err(|_| {
            Call { action: &action_of(request), ..call }.deny(&self.gateway.view(), Denial::InvalidArguments);
        })?;
        Call { action: &name, ..call }.execute(&self.context, &as_object(arguments), progress).await
    }
}

/// Records a call whose token was once good for it. Such a request is answered 401, but belongs in Activity.
pub fn record_turned_away(
    gateway: &Gateway,
    view: &ControlView,
    actor: Actor,
    session: Option<&CorrelationId>,
    request: &Request,
) {
    if view.tokens.get(&actor.token).is_some_and(|token| token.issued.kind == TokenKind::Mcp)
        && let Err(reason) = Caller::holding(view, actor.token, TokenKind::Mcp, now())
        && let Ok(Operation::Execute(call, request_id)) = Operation::of(request)
    {
        Call { gateway, request_id, actor, session, action: &action_of(&call) }.deny(view, reason);
    }
}

/// The action that a request names, whatever else is wrong with it.
fn action_of(request: &ToolCall) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    request.arguments().map(|Named { name }| name).unwrap_or_default()
}

/// Models leave out empty arguments, and sometimes write the object inside a string.
/// Anything else that is not an object is left for validation to refuse.
fn as_object(arguments: Option<&RawValue>) -> Cow<'_, RawValue> {
    let empty = || Cow::Borrowed(serde_json::from_str("{}").expect("an empty object is JSON"));
    match arguments {
        None => empty(),
        Some(quoted) if quoted.get().starts_with('"') => match serde_json::from_str::<String>(quoted.get()) {
            Ok(text) if text.trim().is_empty() => empty(),
            text => text.and_then(RawValue::from_string).map_or(Cow::Borrowed(quoted), Cow::Owned),
        },
        Some(arguments) => Cow::Borrowed(arguments),
    }
}
