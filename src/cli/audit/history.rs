//! `toolgate audit history`

use clap::{ArgGroup, Args};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::{
    client::Client,
    directory::Directory,
    output::{cell, each, table},
};

#[derive(Args, Serialize)]
#[command(group = ArgGroup::new("subject").required(true).args(["server", "member", "project"]))]
pub struct Whose {
    #[arg(long)]
    server: Option<String>,
    /// A name, email or id. A removed member has only an id
    #[arg(long)]
    member: Option<String>,
    #[arg(long)]
    project: Option<String>,
    /// Show only what came before this revision
    #[arg(long)]
    before: Option<u64>,
    /// How many events to show [default: 100]
    #[arg(long)]
    limit: Option<u32>,
}

impl Whose {
    pub async fn run(mut self, client: &Client) -> anyhow::Result<()> {
        let directory = Directory::load(client).await?;
        self.member = self.member.map(|member| directory.id_of(&member)).transpose()?;
        let answer = client.send(client.request(Method::GET, &["audit", "history"])?.query(&self)).await?;
        client.show(&answer, |page| {
            let rows = directory.with_names(&each(&page["items"]).flat_map(rows).collect(), "by");
            let rows =
                table(&rows, &["revision", "time", "by", "event", "field", "from", "to"], "Nothing earlier.");
            let next =
                page["next"].as_u64().map(|next| format!("\n\nFor older changes, add --before {next}"));
            rows + &next.unwrap_or_default()
        })
    }
}

/// One for each change, or else one that says what the event was about.
fn rows(entry: &Value) -> Vec<Value> {
    let shown = |value: &Value| if value["erased"] == true { "(erased)".into() } else { cell(value) };
    let row = |field: &Value, from: &Value, to: &Value| {
        let by = entry["actor"].get("member").cloned().unwrap_or(json!("the gateway"));
        json!({
            "revision": entry["revision"], "time": entry["time"], "by": by, "event": entry["event"],
            "field": field, "from": shown(from), "to": shown(to),
        })
    };
    let mut rows: Vec<_> =
        each(&entry["changes"]).map(|change| row(&change["field"], &change["from"], &change["to"])).collect();
    if rows.is_empty() {
        rows.push(row(&Value::Null, &Value::Null, entry["about"].get("token").unwrap_or(&entry["about"])));
    }
    rows
}
