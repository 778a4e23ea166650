//! The time to a stream's first chunk, from a provider directly and through the model endpoint.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    common::{gateway::launch, statistics::median},
    support::provider::{FixtureProvider, MODEL},
};

const REQUESTS: usize = 500;

pub async fn run() -> Result<()> {
    let (gateway, provider) = (launch().await?, FixtureProvider::start([]).await);
    gateway.add_provider(&provider).await;
    let client = toolgate::upstream::http_client().no_proxy().build()?;
    let urls = [format!("{}/chat/completions", provider.url), format!("{}/v1/chat/completions", gateway.url)];
    let budget = json!({"budget": {"tokens": 1_u64 << 40, "period": "month"}});
    println!("\n| Key | Prompt | Direct µs | Through the gateway µs | Added µs |\n|---|{}", "--:|".repeat(4));
    for (name, fields) in [("plain", json!({})), ("with a budget", budget)] {
        let key = gateway.model_key(fields).await.secret;
        for bytes in [1_000, 100_000] {
            let messages = [json!({"role": "user", "content": "word ".repeat(bytes / 5)})];
            let body =
                json!({"model": MODEL, "stream": true, "max_tokens": 100, "messages": messages}).to_string();
            let mut times = [Vec::new(), Vec::new()];
            for _ in 0..REQUESTS {
                for (url, times) in urls.iter().zip(&mut times) {
                    times.push(first_chunk(client.post(url).bearer_auth(&key).body(body.clone())).await?);
                }
            }
            let [direct, through] = times.map(median);
            println!(
                "| {name} | {} KB | {direct:.0} | {through:.0} | {:.0} |",
                bytes / 1000,
                through - direct
            );
        }
    }
    Ok(())
}

/// In microseconds.
async fn first_chunk(request: reqwest::RequestBuilder) -> Result<f64> {
    let start = Instant::now();
    let mut response = request.send().await?;
    let first = response.chunk().await?.context("the stream is empty")?;
    let micros = start.elapsed().as_secs_f64() * 1e6;
    let whole = String::from_utf8([first, response.bytes().await?].concat())?;
    ensure!(whole.contains("Hello") && whole.ends_with("[DONE]\n\n"), "a wrong stream: {whole}");
    Ok(micros)
}
