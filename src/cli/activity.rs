//! `toolgate activity`

use std::io::{self, Write};

use anyhow::Context;
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use toolgate_events::{Timestamp, now};

use super::{client::Client, directory::Directory, feed, output::table};
use crate::gateway::settings::duration;

const FIELDS: [&str; 11] = [
    "time",
    "kind",
    "server",
    "action",
    "status",
    "reason",
    "duration_ms",
    "member",
    "project",
    "request_id",
    "model",
];

/// The filters that Activity and usage share.
#[derive(Args, Serialize)]
pub struct Calls {
    /// tool, resource, prompt or model
    #[arg(long)]
    kind: Option<String>,
    #[arg(long)]
    server: Option<String>,
    /// server.tool
    #[arg(long)]
    action: Option<String>,
    /// A name, email or id
    #[arg(long)]
    member: Option<String>,
    #[arg(long)]
    project: Option<String>,
    /// A time (2027-01-02T09:00:00Z), a day in UTC (2027-01-02), or how long ago (2h)
    #[arg(long, value_parser = moment)]
    since: Option<Timestamp>,
    /// Like --since
    #[arg(long, value_parser = moment)]
    until: Option<Timestamp>,
}

#[derive(Args, Serialize)]
pub struct Filters {
    #[command(flatten)]
    #[serde(flatten)]
    calls: Calls,
    /// running, ok, error, denied, not_sent or unknown
    #[arg(long)]
    status: Option<String>,
    /// The X-Session-Id that the caller sent
    #[arg(long)]
    session: Option<String>,
    /// The X-Request-Id that a call was answered with
    #[arg(long)]
    request_id: Option<String>,
    /// How many calls to show [default: 50]
    #[arg(long)]
    limit: Option<u32>,
    /// Where the previous page ended
    #[arg(long)]
    cursor: Option<String>,
    /// Print calls as they happen, oldest first
    #[arg(long, short, conflicts_with_all = ["limit", "cursor", "csv"])]
    #[serde(skip)]
    follow: bool,
    /// Print every matching call as CSV
    #[arg(long, conflicts_with = "limit")]
    #[serde(skip)]
    csv: bool,
}

impl Calls {
    /// Puts the member's id in place of their name.
    pub async fn resolve(&mut self, client: &Client) -> anyhow::Result<Directory> {
        let directory = Directory::load(client).await?;
        self.member = self.member.as_ref().map(|member| directory.id_of(member)).transpose()?;
        Ok(directory)
    }
}

impl Filters {
    pub async fn run(mut self, client: &Client) -> anyhow::Result<()> {
        let directory = self.calls.resolve(client).await?;
        if self.follow {
            return feed::follow(client, &self, &directory, &FIELDS).await;
        }
        if self.csv {
            let mut export =
                client.stream(client.request(Method::GET, &["activity.csv"])?.query(&self)).await?;
            while let Some(chunk) = export.chunk().await.ok().context("the export was cut short")? {
                io::stdout().write_all(&chunk)?;
            }
            return Ok(());
        }
        let answer = client.send(client.request(Method::GET, &["activity"])?.query(&self)).await?;
        client.show(&answer, |page| {
            let rows = table(&directory.with_names(&page["items"], "member"), &FIELDS, "No calls found.");
            page["next"]
                .as_str()
                .map_or(rows.clone(), |next| format!("{rows}\n\nFor older calls, add --cursor {next}"))
        })
    }
}

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let day = || Some(text.parse::<chrono::NaiveDate>().ok()?.and_time(chrono::NaiveTime::MIN).and_utc());
    let ago = || duration(text).ok().map(|ago| now() - ago);
    text.parse()
        .ok()
        .or_else(day)
        .or_else(ago)
        .ok_or("expected a time with its zone, a day, or a duration such as 2h")
}
