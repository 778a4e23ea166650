//! `toolgate token`

use std::time::Duration;

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};
use toolgate_events::now;

use super::{
    client::Client,
    client_settings,
    directory::Directory,
    models::Grant,
    output::{cell, table},
    servers::scope,
};
use crate::gateway::settings::duration;

#[derive(Subcommand)]
pub enum Command {
    /// Issue a token, and print settings for MCP clients
    Create {
        /// What the token is for
        #[arg(default_value = "agent")]
        name: String,
        /// mcp is for agents' tools; model is for their model requests; api is for this program and the HTTP API
        #[arg(long, default_value = "mcp", value_parser = ["mcp", "model", "api"])]
        kind: String,
        /// Whose token it is (name, email or id) [default: yours]
        #[arg(long)]
        member: Option<String>,
        /// Reach only this project's servers and the organization-wide ones
        #[arg(long)]
        project: Option<String>,
        /// How long it lasts, such as 30d [default: until it is revoked]
        #[arg(long, value_parser = duration)]
        expires_in: Option<Duration>,
        #[command(flatten)]
        grant: Grant,
    },
    /// List the tokens that are not revoked
    List,
    /// Revoke a token, at once
    Revoke { id: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::Create { name, kind, member, project, expires_in, grant } => {
                let member = match member {
                    Some(member) => Some(Directory::load(client).await?.id_of(&member)?),
                    None => None,
                };
                let expires_at = expires_in.map(|lifetime| now() + lifetime);
                let body = json!({
                    "kind": kind, "name": name, "member": member, "project": project, "expires_at": expires_at,
                    "models": grant.models.as_deref().map(scope), "budget": grant.budget(),
                });
                client.show(&client.submit(Method::POST, &["tokens"], body).await?, issued)
            }
            Self::List => {
                let (answer, directory) = tokio::try_join!(client.get(&["tokens"]), Directory::load(client))?;
                let fields = ["id", "kind", "name", "member", "project", "expires_at"];
                client
                    .show(&answer, |list| table(&directory.with_names(&list["items"], "member"), &fields, ""))
            }
            Self::Revoke { id } => {
                client.show(&client.delete(&["tokens", &id]).await?, |_| format!("Revoked {id}."))
            }
        }
    }
}

fn issued(reply: &Value) -> String {
    let (token, url) = (cell(&reply["token"]), cell(&reply["url"]));
    let usage = if reply["kind"] == "mcp" {
        let clients = client_settings::for_clients(&url, &token);
        clients.map(|(client, settings)| format!("# {client}\n{settings}")).join("\n\n")
    } else if reply["kind"] == "model" {
        format!("export OPENAI_BASE_URL={url}\nexport OPENAI_API_KEY={token}")
    } else {
        format!("export TOOLGATE_URL={}\nexport TOOLGATE_TOKEN={token}", url.trim_end_matches("/api/v1"))
    };
    format!("Token {} is shown only this once:\n\n{token}\n\n{usage}", cell(&reply["id"]))
}
