//! `toolgate settings`

use clap::Args;
use reqwest::Method;
use serde_json::json;

use super::{client::Client, output::details};

#[derive(Args)]
pub struct Change {
    /// How long calls and sessions are kept. Lowering it deletes older ones for good
    #[arg(long)]
    retention_days: Option<u32>,
}

impl Change {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let answer = match self.retention_days {
            Some(days) => {
                client.submit(Method::PATCH, &["settings"], json!({"retention_days": days})).await?
            }
            None => client.get(&["settings"]).await?,
        };
        client.show(&answer, |settings| details(settings, &["retention_days"]))
    }
}
