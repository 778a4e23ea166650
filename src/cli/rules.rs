//! `toolgate rule`

use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::Client,
    directory::Directory,
    output::{cell, each, table},
};
use crate::gateway::settings::duration;

#[derive(Subcommand)]
pub enum Command {
    /// Add a rule, or replace the one of this name
    Set(Box<Rule>),
    /// List the rules
    List,
    /// Remove a rule
    Remove { name: String },
}

#[derive(Args)]
#[command(group(ArgGroup::new("demand").required(true).args(["calls", "condition", "approval"])))]
pub struct Rule {
    name: String,
    /// Only calls to this server [default: all]
    #[arg(long)]
    server: Option<String>,
    /// Only calls of this tool of the server
    #[arg(long, requires = "server")]
    tool: Option<String>,
    /// Only this member's calls (name, email or id)
    #[arg(long)]
    member: Option<String>,
    /// Only calls with this token (its id)
    #[arg(long, value_name = "ID")]
    token: Option<String>,
    /// Allow at most this many calls within the window
    #[arg(long)]
    calls: Option<u32>,
    /// The window of --calls
    #[arg(long, default_value = "1m", value_parser = seconds, conflicts_with_all = ["condition", "approval"])]
    window: u64,
    /// What has a count of its own
    #[arg(long, default_value = "member", value_parser = ["member", "token", "server", "action"])]
    #[arg(conflicts_with_all = ["condition", "approval"])]
    per: String,
    /// Require this of the arguments, in CEL: args.owner == "acme"
    #[arg(long, value_name = "CEL", allow_hyphen_values = true)]
    condition: Option<String>,
    /// What an agent is told when the condition refuses its call
    #[arg(long, conflicts_with_all = ["calls", "approval"])]
    message: Option<String>,
    /// Hold each call until a person approves it
    #[arg(long)]
    approval: bool,
    /// Take the approval only from an admin who is not the caller
    #[arg(long, conflicts_with_all = ["calls", "condition"])]
    second_person: bool,
    /// How long an approval can be given and used
    #[arg(long, default_value = "1h", value_parser = seconds, conflicts_with_all = ["calls", "condition"])]
    expires_in: u64,
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let directory = Directory::load(client).await?;
        match self {
            Self::Set(rule) => {
                let body = json!({
                    "server": rule.server, "tool": rule.tool, "token": rule.token,
                    "member": rule.member.map(|member| directory.id_of(&member)).transpose()?,
                    "rate_limit": rule.calls.map(|calls| json!({"calls": calls, "seconds": rule.window, "per": rule.per})),
                    "arguments": rule.condition.map(|text| json!({"condition": text, "message": rule.message})),
                    "approval": rule.approval.then(|| json!({"second_person": rule.second_person, "seconds": rule.expires_in})),
                });
                let answer = client.submit(Method::PUT, &["rules", &rule.name], body).await?;
                client.show(&answer, |rule| render(&directory, &json!([rule])))
            }
            Self::List => {
                client.show(&client.get(&["rules"]).await?, |list| render(&directory, &list["items"]))
            }
            Self::Remove { name } => {
                client.show(&client.delete(&["rules", &name]).await?, |_| format!("Removed {name}."))
            }
        }
    }
}

fn seconds(text: &str) -> anyhow::Result<u64> {
    let span = duration(text)?;
    anyhow::ensure!(span.subsec_nanos() == 0, "expected whole seconds");
    Ok(span.as_secs())
}

fn render(directory: &Directory, rules: &Value) -> String {
    let rows = each(rules).map(|rule| {
        let mut row = rule.clone();
        row["demands"] = demand(rule).into();
        row
    });
    let fields = ["name", "server", "tool", "member", "token", "demands"];
    table(&directory.with_names(&rows.collect(), "member"), &fields, "No rule is set.")
}

fn demand(rule: &Value) -> String {
    let (limit, approval) = (&rule["rate_limit"], &rule["approval"]);
    let span = |terms: &Value| {
        humantime::format_duration(Duration::from_secs(terms["seconds"].as_u64().unwrap_or_default()))
    };
    if limit.is_object() {
        format!("at most {} in {} per {}", limit["calls"], span(limit), cell(&limit["per"]))
    } else if approval.is_object() {
        let by = if approval["second_person"] == true { " by a second person" } else { "" };
        format!("approval{by} within {}", span(approval))
    } else {
        cell(&rule["arguments"]["condition"])
    }
}
