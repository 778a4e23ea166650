//! How often a search finds the right action, or rightly finds none.

use anyhow::Result;
use serde_json::json;

use crate::{
    data::{Exchange, Query},
    intervals::share,
    support::{agent::Agent, checks::column},
};

pub async fn replies(agent: &Agent, queries: &[Query]) -> Result<Vec<Vec<String>>> {
    let mut replies = Vec::new();
    for query in queries {
        replies.push(column(&Exchange::of(agent, json!({"query": query.query})).await?.actions, "name"));
    }
    Ok(replies)
}

pub fn print_header() {
    println!(
        "| Ranking | Right action first | In the reply | Wrongly empty | Empty when nothing fits | Actions a reply |"
    );
    println!("|---|{}", "--:|".repeat(5));
}

pub fn print_row(ranking: &str, queries: &[Query], replies: &[Vec<String>]) {
    let (unanswerable, answerable): (Vec<_>, Vec<_>) =
        queries.iter().zip(replies).partition(|(query, _)| query.expect.is_empty());
    let within = |most| {
        share(
            answerable
                .iter()
                .map(|(query, reply)| reply.iter().take(most).any(|name| query.expect.contains(name))),
        )
    };
    let [wrongly, rightly] =
        [&answerable, &unanswerable].map(|set| share(set.iter().map(|(_, reply)| reply.is_empty())));
    let length =
        answerable.iter().map(|(_, reply)| reply.len() as f64).sum::<f64>() / answerable.len() as f64;
    println!("| {ranking} | {} | {} | {wrongly} | {rightly} | {length:.1} |", within(1), within(usize::MAX));
}
