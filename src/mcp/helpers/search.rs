//! `search_tools`: finds actions, and selects them for the conversation.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::ServerName;

use super::{Conversation, connections::worth_connecting, given};
use crate::{
    calls::Refusal,
    contexts::Handle,
    discovery::{Found, Source, look_up},
    mcp::protocol::{ToolCall, text_result},
};

const MAX_QUERY_BYTES: usize = 8 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    query: Option<String>,
    name: Option<String>,
    server: Option<String>,
    context: Option<String>,
}

#[derive(Serialize)]
struct Reply<'a> {
    actions: Found<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Handle>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    connect: Vec<&'a ServerName>,
}

impl Conversation {
    pub async fn search(&self, call: &ToolCall) -> Result<Box<RawValue>, Refusal> {
        let arguments: Arguments = call.arguments()?;
        let (query, name) = (given(arguments.query.as_deref()), given(arguments.name.as_deref()));
        let wanted = name.or(query).ok_or_else(|| Refusal::invalid_arguments("give a query or a name"))?;
        if wanted.len() > MAX_QUERY_BYTES {
            return Err(Refusal::invalid_arguments(format_args!(
                "the limit for a query or a name is {MAX_QUERY_BYTES} bytes"
            )));
        }

        self.gateway.catalog.attend(&self.reaches(&self.gateway.view(), arguments.server.as_deref())?).await;
        let (gateway, view) = (&self.gateway, self.gateway.view());
        let reaches = self.reaches(&view, arguments.server.as_deref())?;
        let mut descriptions = vec![String::new(); reaches.len()];
        // A look-up ranks nothing, and so needs none.
        for (reach, description) in reaches.iter().zip(&mut descriptions).filter(|_| name.is_none()) {
            *description = gateway.catalog.description(reach.server()).await.map_err(Refusal::not_sent)?;
        }
        let sources: Vec<_> = reaches
            .into_iter()
            .zip(&descriptions)
            .map(|(reach, description)| Source { reach, description })
            .collect();
        let actions = if name.is_some() {
            look_up(&sources, wanted)
        } else {
            gateway.index.search(&sources, wanted).await
        };

        let (context, handle) = self.context_to_search_in(arguments.context.as_deref()).await?;
        if !actions.is_empty() {
            let permits: Vec<_> = actions.permits().collect();
            gateway
                .contexts
                .select(self.actor, context, view.revision, &permits)
                .await
                .map_err(Refusal::not_sent)?;
        }
        let connect = worth_connecting(&sources, wanted, actions.is_empty());
        Ok(text_result(&Reply { actions, context: handle, connect }))
    }
}
