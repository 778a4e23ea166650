//! What discovery costs a model, in o200k tokens, beside listing every tool.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    data::{Catalog, Exchange, Query, text},
    intervals::quantile,
    support::agent::{Agent, message},
};

/// What the conversation holds apart from tools. Each extra round reads it again.
const PROMPTS: [f64; 2] = [1_000.0, 10_000.0];
/// A task's rounds besides discovery: one calls the action, and one answers.
const ROUNDS: f64 = 2.0;

fn count(text: &str) -> f64 {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len() as f64
}

fn cost(exchange: &Exchange) -> f64 {
    count(&exchange.arguments) + count(&exchange.reply)
}

pub async fn report(agent: &Agent, catalog: &Catalog, queries: &[Query]) -> Result<()> {
    let helpers = count(&agent.send(message("tools/list", "{}")).await.ok()["result"]["tools"].to_string());
    let shown = |(name, tool): (String, &Value)| json!({"name": name, "description": tool["description"], "parameters": tool["inputSchema"]});
    let listing = count(&Value::from_iter(catalog.actions().map(shown)).to_string());
    let (mut pairs, mut tasks) = (Vec::new(), Vec::new());
    for query in queries.iter().filter(|query| !query.expect.is_empty()) {
        let (search, action, steps) = discover(agent, query).await?;
        pairs.push(search + cost(&Exchange::of(agent, json!({"name": action})).await?));
        tasks.push(steps);
    }
    let (runs, tools) = (tasks.len() as f64, catalog.actions().count() as f64);
    let extra_rounds = tasks.iter().map(|steps| steps.len() as f64).sum::<f64>() / runs;
    println!("\nTokens: the helpers {helpers}; every tool {listing}.");
    println!("A search plus a look-up, median: {}.", quantile(&mut pairs, 50, 0));
    println!("A task takes {extra_rounds:.2} extra rounds on average.\n");
    println!(
        "| Prompt | A task by search, median | Mean | With every tool listed | Listing is cheaper below |"
    );
    println!("|{}", "--:|".repeat(5));
    for prompt in PROMPTS {
        let mut totals: Vec<_> = tasks.iter().map(|steps| whole_task(prompt + helpers, steps)).collect();
        let (mean, listed) = (totals.iter().sum::<f64>() / runs, whole_task(prompt + listing, &[]));
        let even = (mean / ROUNDS - prompt) / (listing / tools);
        println!("| {prompt} | {} | {mean:.0} | {listed} | {even:.0} tools |", quantile(&mut totals, 50, 0));
    }
    Ok(())
}

/// Plays an agent: it searches, after a miss searches again in the action's own words, and looks the action
/// up unless it has the parameters. Gives the first search's cost, the action, and each step's cost.
async fn discover(agent: &Agent, query: &Query) -> Result<(f64, String, Vec<f64>)> {
    let right = |exchange: &Exchange| {
        exchange.actions.iter().find(|action| query.expect.contains(&text(&action["name"]))).cloned()
    };
    let first = Exchange::of(agent, json!({"query": query.query})).await?;
    let (mut steps, mut found) = (vec![cost(&first)], right(&first));
    let expected = query.expect.first().context("nothing fits this query")?;
    if found.is_none() {
        let second = Exchange::of(agent, json!({"query": expected.replace(['.', '_', '-'], " ")})).await?;
        steps.push(cost(&second));
        found = right(&second);
    }
    let action = found.as_ref().map_or(expected.clone(), |action| text(&action["name"]));
    if found.is_none_or(|action| action["parameters"].is_null()) {
        steps.push(cost(&Exchange::of(agent, json!({"name": action})).await?));
    }
    Ok((steps[0], action, steps))
}

/// Every round reads the opening and all the steps so far, with no discount for a cached prompt.
fn whole_task(opening: f64, steps: &[f64]) -> f64 {
    let (mut read, mut total) = (opening, 0.0);
    for step in steps {
        total += read;
        read += step;
    }
    total + ROUNDS * read
}
