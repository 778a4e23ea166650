//! The flags that describe a server, and the request that they make.

use anyhow::Context;
use clap::Args;
use serde_json::{Map, Value, json};

#[derive(Args)]
pub struct Fields {
    /// Who reaches it: all, or project names with commas
    #[arg(long)]
    projects: Option<String>,
    /// Which tools may be called: all (future ones too), or tool names with commas. A new server allows none
    #[arg(long)]
    allow: Option<String>,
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
}

impl Fields {
    pub fn body(self, url: Option<String>) -> anyhow::Result<Value> {
        Ok(json!({
            "url": url,
            "auth": self.auth()?,
            "description": self.description,
            "projects": self.projects.as_deref().map(scope),
            "allow": self.allow.as_deref().map(scope),
        }))
    }

    fn auth(&self) -> anyhow::Result<Value> {
        let token = self.token_env.as_deref().map(variable).transpose()?;
        let mut headers = Map::new();
        for header in &self.header {
            let (name, value) = header.split_once(':').context("--header takes 'Name: value'")?;
            headers.insert(name.trim().into(), value.into());
        }
        for header in &self.header_env {
            let (name, source) = header.split_once('=').context("--header-env takes Name=VARIABLE")?;
            headers.insert(name.trim().into(), variable(source)?.into());
        }
        Ok(match (&token, headers.is_empty()) {
            (None, true) if self.no_auth => json!({"type": "none"}),
            (None, true) => Value::Null,
            _ => json!({"type": "shared", "token": token, "headers": headers}),
        })
    }
}

fn scope(text: &str) -> Value {
    match text.trim() {
        "all" => "all".into(),
        names => names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
    }
}

/// The error does not repeat the name, in case the secret itself was given by mistake.
fn variable(name: &str) -> anyhow::Result<String> {
    std::env::var(name)
        .ok()
        .context("--token-env and --header-env take the name of an environment variable that is set")
}
