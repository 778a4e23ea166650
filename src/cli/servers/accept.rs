//! `toolgate server accept`: shows what changed in held tools, and accepts exactly what was shown.

use std::io::{self, IsTerminal};

use anyhow::{bail, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::render;
use crate::{
    catalog::difference,
    cli::{
        client::Client,
        output::{cell, each, print},
    },
};

#[derive(Args)]
pub struct Accept {
    name: String,
    /// Which of the held tools [default: all of them]
    tools: Vec<String>,
    /// Accept without asking
    #[arg(long, short)]
    yes: bool,
}

impl Accept {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let listing = client.get(&["servers", &self.name, "tools"]).await?.value;
        let mut held: Vec<&Value> = each(&listing["items"]).filter(|tool| tool["status"] == "held").collect();
        if let Some(other) = self.tools.iter().find(|name| !held.iter().any(|tool| tool["name"] == **name)) {
            bail!("{} has no held tool named {other}", self.name);
        }
        held.retain(|tool| self.tools.is_empty() || self.tools.iter().any(|name| tool["name"] == *name));
        if !client.json {
            held.iter().try_for_each(|tool| {
                print(&difference(&cell(&tool["name"]), &tool["pinned"], &tool["definition"]))
            })?;
        }
        ensure!(
            held.is_empty() || self.yes || confirm()?,
            "nothing was accepted; --yes accepts without asking"
        );
        let digests =
            held.iter().filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), tool["digest"].clone())));
        let body = json!({"tools": digests.collect::<Map<_, _>>()});
        client.show(
            &client.submit(Method::POST, &["servers", &self.name, "accept"], body).await?,
            render::summary,
        )
    }
}

fn confirm() -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    eprint!("Accept these changes? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
