//! The flags that describe a server, and the request that they make.

use anyhow::Context;
use clap::Args;
use serde_json::{Map, Value, json};

use crate::cli::environment::named_by;

#[derive(Args)]
pub struct Fields {
    /// Who reaches it: all, or project names with commas
    #[arg(long)]
    projects: Option<String>,
    /// Which tools may be called: all (future ones too), or tool names with commas. A new server allows none
    #[arg(long)]
    allow: Option<String>,
    /// Let those who reach it read its resources. --resources=false ends that
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    resources: Option<bool>,
    /// Let those who reach it read its prompts. --prompts=false ends that
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prompts: Option<bool>,
    /// What it is for. This helps searches
    #[arg(long)]
    description: Option<String>,
    /// The environment variable that holds a bearer token for all members to share
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// A header to send, as 'Name: value'. Other users of this machine can see it: --header-env hides it
    #[arg(long, short = 'H')]
    header: Vec<String>,
    /// A header to send, as Name=VARIABLE, its value read from the environment
    #[arg(long)]
    header_env: Vec<String>,
    /// Send no credentials
    #[arg(long, conflicts_with_all = ["token_env", "header", "header_env"])]
    no_auth: bool,
    #[command(flatten)]
    personal: super::personal::Personal,
    /// How to reach it [default: stdio for a command, or else detected]
    #[arg(long, value_parser = ["streamable-http", "sse", "stdio"])]
    transport: Option<String>,
    /// A variable for the command, as NAME=VALUE, or as NAME to read the value from this environment
    #[arg(long, short = 'e')]
    env: Vec<String>,
    /// The folder in which the command runs, on the gateway's machine
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// The command of a stdio server, with its arguments
    #[arg(last = true, conflicts_with = "url")]
    command: Vec<String>,
}

impl Fields {
    pub fn body(self, url: Option<String>) -> anyhow::Result<Value> {
        Ok(json!({
            "url": url,
            "transport": self.transport,
            "command": Some(&self.command).filter(|words| !words.is_empty()),
            "env": Some(self.env()?).filter(|env| !env.is_empty()),
            "cwd": self.cwd,
            "auth": self.auth()?,
            "description": self.description,
            "projects": self.projects.as_deref().map(scope),
            "allow": self.allow.as_deref().map(scope),
            "resources": self.resources,
            "prompts": self.prompts,
        }))
    }

    fn env(&self) -> anyhow::Result<Map<String, Value>> {
        let pairs = self.env.iter().map(|given| match given.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Ok((given.clone(), named_by("--env", given)?.into())),
        });
        pairs.collect()
    }

    fn auth(&self) -> anyhow::Result<Value> {
        let token = self.token_env.as_deref().map(|name| named_by("--token-env", name)).transpose()?;
        let mut headers = Map::new();
        for header in &self.header {
            let (name, value) = header.split_once(':').context("--header takes 'Name: value'")?;
            headers.insert(name.trim().into(), value.into());
        }
        for header in &self.header_env {
            let (name, source) = header.split_once('=').context("--header-env takes Name=VARIABLE")?;
            headers.insert(name.trim().into(), named_by("--header-env", source)?.into());
        }
        if let Some(personal) = self.personal.auth(&headers)? {
            return Ok(personal);
        }
        Ok(match (&token, headers.is_empty()) {
            (None, true) if self.no_auth => json!({"type": "none"}),
            (None, true) => Value::Null,
            _ => json!({"type": "shared", "token": token, "headers": headers}),
        })
    }
}

pub fn scope(text: &str) -> Value {
    match text.trim() {
        "all" => "all".into(),
        names => names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
    }
}
