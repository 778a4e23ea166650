//! `connections`: the services that the caller can use, and whether they answer or need an account.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::ServerName;
use toolgate_projections::Reach;

use super::{Conversation, given};
use crate::{
    accounts::{AccountStatus, connect_link},
    calls::Refusal,
    catalog::ListingStatus,
    discovery::Source,
    mcp::protocol::{ToolCall, text_result},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    server: Option<String>,
}

#[derive(Serialize)]
struct Reply<'a> {
    servers: Vec<Service<'a>>,
}

#[derive(Serialize)]
struct Service<'a> {
    name: &'a ServerName,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    status: &'static str,
    actions: usize,
    /// For the user to open. It connects, or reconnects, their account.
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

impl Conversation {
    pub async fn connections(&self, call: &ToolCall) -> Result<Box<RawValue>, Refusal> {
        let Arguments { server } = call.arguments()?;
        let is_named = given(server.as_deref()).is_some();
        let (catalog, view) = (&self.gateway.catalog, self.gateway.view());
        let mut servers = Vec::new();
        for reach in self.reaches(&view, server.as_deref())? {
            let server = reach.server();
            servers.push(Service {
                name: &server.name,
                description: catalog.description(server).await.map_err(Refusal::not_sent)?,
                status: self.status(reach).await,
                actions: reach.permits().count(),
                link: (is_named && server.is_personal())
                    .then(|| connect_link(&self.gateway, server, reach.member())),
            });
        }
        Ok(text_result(&Reply { servers }))
    }

    async fn status(&self, reach: Reach<'_>) -> &'static str {
        let (catalog, server) = (&self.gateway.catalog, reach.server());
        if !server.is_personal() {
            return match catalog.status(server).await {
                ListingStatus { error: Some(_), .. } => "unavailable",
                ListingStatus { listed_at: None, .. } => "connecting",
                _ => "connected",
            };
        }
        match AccountStatus::of(reach.account()) {
            AccountStatus::NotConnected => "not_connected",
            AccountStatus::NeedsReconnecting => "needs_reconnecting",
            _ if catalog.account_status(server, reach.member()).error.is_some() => "unavailable",
            AccountStatus::Connected => "connected",
        }
    }
}

/// The servers that lack the caller's account and might have answered a search. Their tools are unknown,
/// so that is all of them if nothing was found, and otherwise those whose name or description it mentions.
pub(super) fn worth_connecting<'a>(
    sources: &[Source<'a>],
    query: &str,
    found_nothing: bool,
) -> Vec<&'a ServerName> {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_alphanumeric());
        words.map(|word| word.to_lowercase().trim_end_matches('s').into()).collect()
    };
    let is_mentioned = |source: &Source| {
        let about = words(source.description).into_iter().filter(|word| word.len() > 3);
        let known: Vec<_> = about.chain(words(&source.reach.server().name)).collect();
        words(query).iter().any(|word| !word.is_empty() && known.contains(word))
    };
    let lacking = sources.iter().filter(|source| source.reach.needs_account());
    lacking
        .filter(|source| found_nothing || is_mentioned(source))
        .map(|source| &source.reach.server().name)
        .collect()
}
