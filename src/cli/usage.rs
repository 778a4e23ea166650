//! `toolgate usage`

use clap::Args;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    activity::Calls,
    client::Client,
    output::{each, table},
};

const FIGURES: [&str; 7] = ["calls", "ok", "denied", "error_rate", "p50_ms", "p90_ms", "p99_ms"];

#[derive(Args, Serialize)]
pub struct Question {
    /// What each row stands for
    #[arg(long, default_value = "server", value_parser = ["server", "action", "model", "member", "project"])]
    by: String,
    /// Rows for each hour, or each day in UTC
    #[arg(long, value_parser = ["hour", "day"])]
    interval: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    calls: Calls,
}

impl Question {
    pub async fn run(mut self, client: &Client) -> anyhow::Result<()> {
        let directory = self.calls.resolve(client).await?;
        let answer = client.send(client.request(Method::GET, &["usage"])?.query(&self)).await?;
        let has_tokens = each(&answer.value["items"]).any(|item| !item["input_tokens"].is_null());
        let spending = has_tokens.then_some(["input_tokens", "output_tokens", "cost"]);
        let fields = Vec::from_iter(
            self.interval
                .iter()
                .map(|_| "time")
                .chain([&*self.by])
                .chain(FIGURES)
                .chain(spending.into_iter().flatten()),
        );
        client.show(&answer, |usage| {
            let rows = Value::from_iter(each(&usage["items"]).map(|item| {
                let mut row = item.clone();
                row[&self.by] = item["key"].clone();
                row["error_rate"] =
                    json!(item["error_rate"].as_f64().map(|rate| format!("{:.1}%", rate * 100.0)));
                row
            }));
            table(&directory.with_names(&rows, "member"), &fields, "No calls found.")
        })
    }
}
