//! The `context` argument, by which a client without a session names its conversation.

use std::{borrow::Cow, sync::LazyLock};

use serde_json::{Value, json, value::RawValue};
use toolgate_events::{ContextId, now};
use toolgate_projections::{Context, authorize};

use super::{Conversation, TOOLS};
use crate::{calls::Refusal, contexts::Handle, json};

/// Clients with a session may pass `context` too, but are spared its tokens in every request to their model.
pub static TOOLS_WITH_CONTEXT: LazyLock<Box<RawValue>> = LazyLock::new(|| {
    let mut listing: Value = serde_json::from_str(TOOLS.get()).expect("tools.json is JSON");
    for tool in listing["tools"].as_array_mut().into_iter().flatten() {
        let description = match tool["name"].as_str() {
            Some("search_tools") => "From an earlier search, if any. It expires when unused",
            Some("execute_tool") => "Required: the context that the search returned",
            _ => continue,
        };
        tool["inputSchema"]["properties"]["context"] = json!({"type": "string", "description": description});
    }
    json::raw(&listing)
});

impl Conversation {
    /// The context of the handle, or else of the session. Models fill optional arguments with all sorts, so
    /// text that is no handle counts as none.
    pub(super) async fn context_named(&self, handle: Option<&str>) -> Option<Cow<'_, Context>> {
        match handle.and_then(Handle::parse) {
            Some(handle) => {
                self.gateway.contexts.enter(self.actor, handle.context(self.actor)).await.map(Cow::Owned)
            }
            None => self.context.as_ref().map(Cow::Borrowed),
        }
    }

    /// Whether the action lacks only a selection, which another node may have just recorded.
    pub(super) fn may_be_behind(&self, context: &Context, action: &str) -> bool {
        self.gateway.log.fleet().is_shared() && {
            let (view, time) = (self.gateway.view(), now());
            authorize(&view, self.actor.token, action, time)
                .is_ok_and(|permit| context.selection(permit, time).is_err())
        }
    }

    /// The context that a search selects for, and its handle if it had to be opened.
    pub(super) async fn context_to_search_in(
        &self,
        handle: Option<&str>,
    ) -> Result<(ContextId, Option<Handle>), Refusal> {
        if let Some(context) = self.context_named(handle).await {
            return Ok((context.id, None));
        }
        let handle = Handle::generate();
        let context = handle.context(self.actor);
        self.gateway.contexts.begin(self.actor, context).await.map_err(Refusal::not_sent)?;
        Ok((context, Some(handle)))
    }
}
