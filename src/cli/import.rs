//! `toolgate import`

use std::path::{self, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    client::Client,
    output::{cell, each},
    preview,
    servers::scope,
};
use crate::formats::{
    Variables,
    clients::{self, Entry, Found, Setup},
    read_text,
};

#[derive(Args)]
pub struct Import {
    /// The MCP settings of Claude Desktop, Claude Code, Cursor or VS Code, or an AGENT_MCP_SERVERS array
    file: PathBuf,
    /// Who reaches the servers, with the credentials in the file: all, or project names with commas [default: nobody]
    #[arg(long)]
    projects: Option<String>,
    /// Which tools may be called: all (future ones too), or tool names with commas [default: none]
    #[arg(long, requires = "projects")]
    allow: Option<String>,
    /// The environment variable that answers VS Code's ${input:ID}
    #[arg(long, value_name = "ID=VARIABLE")]
    input: Vec<String>,
    /// Import only these entries, by their names in the file, with commas
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// Overwrite servers that exist already and differ
    #[arg(long)]
    replace: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Row {
    name: String,
    entry: String,
    line: usize,
    outcome: &'static str,
    notes: Vec<String>,
}

impl Import {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let entries = self.entries().with_context(|| self.file.display().to_string())?;
        let servers = client.get(&["servers"]).await?.value;
        let mut rows = Vec::new();
        for Entry { label, name, line, found, variables } in entries {
            let mut notes = Vec::new();
            let outcome = match found {
                Found::Disabled => Ok(skip(&mut notes, "it is disabled")),
                Found::Faulty(cause) => Err(cause),
                Found::Server(setup)
                    if setup.fields["url"].as_str().is_some_and(|url| client.serves(url)) =>
                {
                    Ok(skip(&mut notes, "it is this gateway"))
                }
                Found::Server(setup) => {
                    notes.extend(listed("reads from the environment", &variables));
                    let exists = each(&servers["items"]).any(|server| server["name"] == name);
                    self.store(client, &name, exists, setup, &mut notes)
                        .await
                        .map_err(|error| format!("{error:#}"))
                }
            };
            let outcome = outcome.unwrap_or_else(|cause| {
                notes = vec![cause];
                "failed"
            });
            rows.push(Row { name, entry: label, line, outcome, notes });
        }
        client.report(&json!({"dry_run": self.dry_run, "items": rows}), &self.render(&rows))?;
        let failed = rows.iter().filter(|row| row.outcome == "failed").count();
        ensure!(failed == 0, "{failed} of {} entries cannot be imported", rows.len());
        Ok(())
    }

    fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        let mut variables = Variables::of_process();
        for input in &self.input {
            let (id, source) = input.split_once('=').context("--input takes ID=VARIABLE")?;
            let value = variables.clone().get(source).with_context(|| format!("--input {id}"))?;
            variables.define(format!("input:{id}"), value);
        }
        let mut entries = clients::read(&read_text(&self.file)?, &path::absolute(&self.file)?, &variables)?;
        let is_called = |entry: &Entry, name: &String| entry.label == *name || entry.name == *name;
        for name in &self.only {
            ensure!(entries.iter().any(|entry| is_called(entry, name)), "no entry is called {name}");
        }
        entries.retain(|entry| self.only.is_empty() || self.only.iter().any(|name| is_called(entry, name)));
        Ok(entries)
    }

    async fn store(
        &self,
        client: &Client,
        name: &str,
        exists: bool,
        Setup { fields: mut body, left_out }: Setup,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<&'static str> {
        notes.extend(listed("left out", &left_out));
        if body["auth"]["type"] == "personal" {
            notes.push("each member connects their own account".into());
        }
        for (field, flag) in [("projects", &self.projects), ("allow", &self.allow)] {
            if let Some(text) = flag {
                body[field] = scope(text);
            }
        }
        let request = if exists {
            let request = || anyhow::Ok(client.request(Method::PATCH, &["servers", name])?.json(&body));
            let changes = preview::changes(client, request()?).await?;
            if changes.is_empty() {
                return Ok("unchanged");
            }
            notes.extend(changes);
            if !self.replace {
                return Ok(skip(notes, "it exists, and --replace would change it like this"));
            }
            request()?
        } else {
            body["name"] = name.into();
            body["projects"] = self.projects.as_deref().map_or(json!([]), scope);
            notes.insert(0, target(&body));
            client.request(Method::POST, &["servers"])?.json(&body)
        };
        if self.dry_run {
            preview::changes(client, request).await?;
        } else {
            notes.extend(preview::listing_failure(&client.send(request).await?.value));
        }
        Ok(if exists { "replaced" } else { "added" })
    }

    fn render(&self, rows: &[Row]) -> String {
        let mut lines = Vec::new();
        for Row { name, entry, line, outcome, notes } in rows {
            let label = if entry == name { String::new() } else { format!("{entry:?}, ") };
            let would = if self.dry_run && matches!(*outcome, "added" | "replaced") { "to be " } else { "" };
            lines.push(format!("{would}{outcome} {name} ({label}line {line})"));
            lines.extend(notes.iter().map(|note| format!("    {note}")));
        }
        if rows.iter().any(|row| row.outcome == "added") {
            lines.push(match self.projects.as_deref().map(str::trim) {
                None => "\nNobody reaches the new servers until you give --projects.".into(),
                Some("all") => {
                    "\nEvery member reaches the new servers, with the credentials from this file.".into()
                }
                Some(names) => {
                    format!(
                        "\nMembers of {names} reach the new servers, with the credentials from this file."
                    )
                }
            });
            lines.push(match &self.allow {
                Some(tools) => format!("Allowed tools: {tools}."),
                None => {
                    "No tool is allowed until you give --allow: toolgate server update NAME --help".into()
                }
            });
        }
        lines.extend(self.dry_run.then(|| "This was a dry run: nothing was changed.".into()));
        lines.join("\n")
    }
}

fn skip(notes: &mut Vec<String>, why: &str) -> &'static str {
    notes.insert(0, why.into());
    "skipped"
}

fn listed(heading: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{heading}: {}", names.join(", ")))
}

/// The program or the origin alone, since arguments and paths can hold secrets.
fn target(body: &Value) -> String {
    let url = body["url"].as_str().and_then(|url| url::Url::parse(url).ok());
    let program = || cell(&body["command"]).split(' ').next().unwrap_or_default().into();
    format!(
        "{} {}",
        cell(&body["transport"]),
        url.map_or_else(program, |url| url.origin().ascii_serialization())
    )
}
