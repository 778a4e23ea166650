//! `toolgate session`

use clap::{Args, Subcommand};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    client::Client,
    directory::Directory,
    output::{details, each, table},
};

const TOTALS: [&str; 10] = [
    "id",
    "member",
    "started_at",
    "elapsed_ms",
    "model_requests",
    "tool_calls",
    "input_tokens",
    "output_tokens",
    "cost",
    "unreported",
];
const STEP: [&str; 9] =
    ["time", "kind", "action", "model", "status", "duration_ms", "input_tokens", "output_tokens", "cost"];

#[derive(Subcommand)]
pub enum Command {
    /// List sessions and their totals, newest first
    List(Page),
    /// Show one session's steps, in order
    Show {
        /// The X-Session-Id that the caller sent
        id: String,
        #[command(flatten)]
        page: Page,
    },
}

#[derive(Args, Serialize)]
pub struct Page {
    /// A name, email or id
    #[arg(long)]
    member: Option<String>,
    /// How many to show [default: 50]
    #[arg(long)]
    limit: Option<u32>,
    /// Where the previous page ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let (id, mut page) = match self {
            Self::List(page) => (None, page),
            Self::Show { id, page } => (Some(id), page),
        };
        let directory = Directory::load(client).await?;
        page.member = page.member.map(|member| directory.id_of(&member)).transpose()?;
        let path = Vec::from_iter(["sessions"].into_iter().chain(id.as_deref()));
        let answer = client.send(client.request(Method::GET, &path)?.query(&page)).await?;
        client.show(&answer, |found| {
            let text = if id.is_some() {
                let mut steps = Vec::from_iter(each(&found["steps"]).cloned());
                steps.reverse();
                let totals = details(&directory.with_names(&json!([found]), "member")[0], &TOTALS);
                format!("{totals}\n\n{}", table(&Value::from(steps), &STEP, ""))
            } else {
                let none = "No sessions found. A caller makes one by sending the header X-Session-Id.";
                table(&directory.with_names(&found["items"], "member"), &TOTALS, none)
            };
            let more = found["next"].as_str().map(|next| format!("\n\nFor older ones, add --cursor {next}"));
            text + &more.unwrap_or_default()
        })
    }
}
