//! Asks what a request would change in a server, and puts the answer in words.

use reqwest::RequestBuilder;
use serde_json::Value;

use super::{
    client::Client,
    output::{cell, each},
};

/// One line for each field that would change.
pub async fn changes(client: &Client, request: RequestBuilder) -> anyhow::Result<Vec<String>> {
    let answer = client.send(request.query(&[("dry_run", "true"), ("days", "0")])).await?;
    Ok(each(&answer.value["changes"]).map(describe).collect())
}

fn describe(change: &Value) -> String {
    let field = cell(&change["field"]);
    match (change.get("from"), change.get("to")) {
        (Some(from), Some(to)) => format!("{field}: {from} -> {to}"),
        (None, Some(to)) => format!("{field}: {to}"),
        (Some(from), None) => format!("{field}: {from} -> nothing"),
        (None, None) => format!("{field}: {} (not shown)", cell(&change["kind"])),
    }
}

/// What to tell of a server that the gateway took, but could not list.
pub fn listing_failure(server: &Value) -> Option<String> {
    (server["status"] == "failing")
        .then(|| format!("its tools could not be listed: {}", cell(&server["error"])))
}
