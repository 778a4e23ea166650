//! `toolgate server`

mod accept;
mod fields;
mod personal;
mod render;

use anyhow::bail;
use clap::Subcommand;
use fields::Fields;
pub use fields::scope;
use reqwest::{Method, header::IF_MATCH};
use serde_json::{Value, json};

use super::{
    client::{Answer, Client},
    output::{cell, each, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Add a server and list its tools
    #[command(mut_arg("command", |command| command.requires("projects")))]
    Add {
        /// The first part of its actions' names, as in github.get_me. Alone, it names a preset
        name: String,
        /// Its endpoint. For a stdio server, end the line with -- COMMAND ARGS instead
        #[arg(requires = "projects")]
        url: Option<String>,
        /// A well-known service: github, slack, jira or notion
        #[arg(long)]
        preset: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// List servers
    List,
    /// Show a server and its tools
    Show { name: String },
    /// Change a server
    Update {
        name: String,
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Add tools to a server's allow-list, each pinned to its present definition
    Allow {
        name: String,
        #[arg(required = true, value_delimiter = ',')]
        tools: Vec<String>,
    },
    /// Take tools off a server's allow-list
    Disallow {
        name: String,
        #[arg(required = true, value_delimiter = ',')]
        tools: Vec<String>,
    },
    /// Show how held tools have changed, and accept the changes
    Accept(accept::Accept),
    /// List a server's tools now
    Refresh { name: String },
    /// Show a hosted agent's latest invocations
    Invocations { name: String },
    /// Remove a server and erase its credentials
    Remove { name: String },
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let answer = match self {
            Self::Add { name, url, preset, fields } => {
                let mut body = fields.body(url)?;
                let by_name = body["url"].is_null() && body["command"].is_null();
                body["name"] = name.as_str().into();
                if let Some(preset) = preset.or(by_name.then_some(name)) {
                    return personal::add_preset(client, &preset, body).await;
                }
                return client.show(&client.submit(Method::POST, &["servers"], body).await?, render::added);
            }
            Self::List => return client.show(&client.get(&["servers"]).await?, render::list),
            Self::Show { name } => {
                return client.show(&client.get(&["servers", &name]).await?, render::whole);
            }
            Self::Update { name, url, fields } => {
                client.submit(Method::PATCH, &["servers", &name], fields.body(url)?).await?
            }
            Self::Allow { name, tools } => edit_allow_list(client, &name, &tools, true).await?,
            Self::Disallow { name, tools } => edit_allow_list(client, &name, &tools, false).await?,
            Self::Accept(accept) => return accept.run(client).await,
            Self::Refresh { name } => {
                client.send(client.request(Method::POST, &["servers", &name, "refresh"])?).await?
            }
            Self::Invocations { name } => {
                let fields = ["timestamp", "kind", "status", "latency_ms", "id"];
                let answer = client.get(&["servers", &name, "invocations"]).await?;
                return client.show(&answer, |list| table(&list["items"], &fields, "No invocations yet."));
            }
            Self::Remove { name } => {
                return client
                    .show(&client.delete(&["servers", &name]).await?, |_| format!("Removed {name}."));
            }
        };
        client.show(&answer, render::summary)
    }
}

async fn edit_allow_list(
    client: &Client,
    name: &str,
    tools: &[String],
    allow: bool,
) -> anyhow::Result<Answer> {
    let server = client.get(&["servers", name]).await?.value;
    if server["allow"] == "all" {
        bail!(
            "{name} allows all of its tools; choose some with `toolgate server update {name} --allow TOOL,TOOL`"
        );
    }
    let known: Vec<&Value> =
        each(&server["tools"]).map(|tool| &tool["name"]).chain(each(&server["allow"])).collect();
    if let Some(unknown) = tools.iter().find(|tool| !known.iter().any(|known| *known == *tool)) {
        bail!("{name} has no tool named {unknown}; `toolgate server show {name}` lists them");
    }
    let others =
        each(&server["allow"]).filter_map(Value::as_str).filter(|old| !tools.iter().any(|tool| tool == old));
    let list: Vec<&str> = others.chain(tools.iter().map(String::as_str).filter(|_| allow)).collect();
    let request =
        client.request(Method::PATCH, &["servers", name])?.header(IF_MATCH, cell(&server["revision"]));
    client.send(request.json(&json!({"allow": list}))).await
}
