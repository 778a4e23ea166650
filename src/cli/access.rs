//! `toolgate access`

use clap::Args;
use reqwest::Method;
use serde::Serialize;

use super::{
    activity::moment,
    client::Client,
    directory::Directory,
    output::{cell, table},
};

#[derive(Args, Serialize)]
pub struct Question {
    /// server.tool
    #[arg(long)]
    action: Option<String>,
    /// A name, email or id [default: yourself, unless --action is given]
    #[arg(long)]
    member: Option<String>,
    /// A revision, a time (2027-01-02T09:00:00Z), the start of a day in UTC (2027-01-02), or how long ago (2h)
    #[arg(long, value_parser = revision_or_time)]
    at: Option<String>,
}

impl Question {
    pub async fn run(mut self, client: &Client) -> anyhow::Result<()> {
        let directory = Directory::load(client).await?;
        self.member = self.member.map(|member| directory.id_of(&member)).transpose()?;
        let answer = client.send(client.request(Method::GET, &["access"])?.query(&self)).await?;
        client.show(&answer, |access| {
            let why = access["denied"].as_str().map(|why| format!(": {why}")).unwrap_or_default();
            let items = directory.with_names(&access["items"], "member");
            let rows = table(&items, &["member", "action", "reason"], &format!("No access{why}."));
            format!("{rows}\n\nBy the rules of revision {}.", cell(&access["revision"]))
        })
    }
}

fn revision_or_time(text: &str) -> Result<String, &'static str> {
    if text.parse::<u64>().is_ok() { Ok(text.into()) } else { Ok(moment(text)?.to_rfc3339()) }
}
