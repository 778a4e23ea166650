//! `toolgate audit`

mod history;
mod verify;

use std::io::{self, Write};

use anyhow::Context;
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use toolgate_events::Timestamp;

use super::{
    activity::moment,
    client::{Client, Target},
    output::{cell, details},
};
use crate::{audit::export::Period, gateway::settings::DataFolder};

#[derive(Subcommand)]
pub enum Command {
    /// Seal the log, and print it as JSON Lines
    Export {
        /// A time (2027-01-02T09:00:00Z), a day in UTC (2027-01-02), or how long ago (2h)
        #[arg(long, value_parser = moment)]
        since: Option<Timestamp>,
        /// Like --since
        #[arg(long, value_parser = moment)]
        until: Option<Timestamp>,
    },
    /// Print the public key that checks exports. Keep it apart from them
    Key,
    /// Check the live log or an export, and make every decision in it again
    Verify(verify::Verify),
    /// Rebuild every projection from the log
    Replay,
    /// Show who changed a server, a member or a project, from what to what
    History(history::Whose),
    /// Show a past call, with the definition that its agent saw
    Call { request_id: String },
}

impl Command {
    pub async fn run(self, target: Target, data: &DataFolder) -> anyhow::Result<()> {
        let json = target.json;
        // Verifying a file takes no gateway and no token.
        let client = || Client::new(target, data);
        match self {
            Self::Verify(verify) => verify.run(client, json).await,
            Self::History(whose) => whose.run(&client()?).await,
            Self::Export { since, until } => {
                let bar =
                    ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{bytes} exported")?);
                download(&client()?, Period { since, until }, |bytes| {
                    bar.inc(bytes.len() as u64);
                    Ok(io::stdout().write_all(bytes)?)
                })
                .await
            }
            Self::Key => {
                let client = client()?;
                client.show(&client.get(&["audit", "key"]).await?, |reply| cell(&reply["key"]))
            }
            Self::Replay => {
                let client = client()?;
                let answer = client.send(client.request(Method::POST, &["audit", "replay"])?).await?;
                client.show(&answer, |reached| {
                    format!(
                        "Replayed the log up to:\n{}",
                        details(reached, &["revision", "sessions", "activity"])
                    )
                })
            }
            Self::Call { request_id } => {
                let client = client()?;
                client.show(&client.get(&["audit", "calls", &request_id]).await?, |call| {
                    let fields =
                        ["time", "action", "status", "reason", "member", "project", "revision", "digest"];
                    let seen = call.get("definition").filter(|seen| !seen.is_null());
                    let seen =
                        seen.map_or("The caller was shown no definition.".into(), |seen| format!("{seen:#}"));
                    format!("{}\n\n{seen}", details(call, &fields))
                })
            }
        }
    }
}

async fn download(
    client: &Client,
    period: Period,
    mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut response =
        client.stream(client.request(Method::GET, &["audit", "export"])?.query(&period)).await?;
    while let Some(bytes) =
        response.chunk().await.map_err(reqwest::Error::without_url).context("the export broke off")?
    {
        take(&bytes)?;
    }
    Ok(())
}
