//! `toolgate activity --follow`

use std::time::Duration;

use anyhow::bail;
use futures_util::StreamExt;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::time::{sleep, timeout};

use super::{
    client::Client,
    directory::Directory,
    output::{cell, print},
};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// The gateway says something several times within this.
const SILENCE: Duration = Duration::from_mins(1);

/// Prints each call as it starts and ends. Once connected, it outlasts restarts and misses nothing.
pub async fn follow(
    client: &Client,
    filters: &impl Serialize,
    directory: &Directory,
    fields: &[&str],
) -> anyhow::Result<()> {
    let request = || anyhow::Ok(client.request(Method::GET, &["events", "activity"])?.query(filters));
    let (mut response, mut last) = (client.stream(request()?).await?, None);
    loop {
        let mut frames = SseStream::from_bytes_stream(response.bytes_stream());
        while let Ok(Some(Ok(frame))) = timeout(SILENCE, frames.next()).await {
            last = frame.id.or(last);
            let Some(text) = frame.data else { continue };
            let data: Value = serde_json::from_str(&text)?;
            let is_start = data["event"]["type"].as_str().is_some_and(|kind| kind.ends_with(".started"));
            match frame.event.as_deref() {
                Some("end") => return Ok(()),
                Some(_) if data["status"] == 503 => break,
                Some(_) => bail!("{}", cell(&data["detail"])),
                None if client.json => print(&text)?,
                // Its ending is on the way, and says the same.
                None if is_start && data["call"]["status"] != "running" => {}
                None => {
                    let named = directory.with_names(&json!([data["call"]]), "member");
                    print(&Vec::from_iter(fields.iter().map(|field| cell(&named[0][field]))).join("  "))?;
                }
            }
        }
        eprintln!("the feed broke off; reconnecting");
        response = loop {
            sleep(RECONNECT_PAUSE).await;
            match last.iter().fold(request()?, |request, id| request.header("last-event-id", id)).send().await
            {
                Ok(response) if !response.status().is_server_error() => {
                    break client.accepted(response).await?;
                }
                _ => {}
            }
        };
    }
}
