//! How long searches, look-ups, indexing and a restart take with a large catalog.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    common::gateway::launch,
    data::{Catalog, serve},
    intervals::quantile,
    support::agent::Agent,
};

const SAMPLES: usize = 1000;

pub async fn report(catalog: &Catalog, queries: &[String]) -> Result<()> {
    let (last, others) = catalog.servers.split_last().context("the catalog has no server")?;
    let (mut gateway, start) = (launch().await?, Instant::now());
    let _upstreams = serve(others, &gateway).await?;
    println!("Adding and indexing {} servers: {:.1?}.", others.len(), start.elapsed());

    let (before, start) = (gateway.indexed_listings().len(), Instant::now());
    let _upstream = serve(std::slice::from_ref(last), &gateway).await?;
    let (elapsed, indexed) = (start.elapsed(), gateway.indexed_listings().split_off(before));
    println!("One more, with {} tools: {elapsed:.0?}. It indexed {indexed:?}.\n", last.tools.len());

    let agent = gateway.agent().await;
    let searches: Vec<_> = queries.iter().map(|query| json!({"query": query})).collect();
    let look_ups: Vec<_> = catalog.actions().map(|(name, _)| json!({"name": name})).collect();
    println!("| Through /mcp, one at a time | p50 ms | p95 ms |\n|---|--:|--:|");
    for (name, requests) in [("Search", searches), ("Look-up", look_ups)] {
        let mut times = milliseconds(&agent, &requests).await?;
        println!("| {name} | {} | {} |", quantile(&mut times, 50, 2), quantile(&mut times, 95, 2));
    }
    let status = fs::read_to_string(format!("/proc/{}/status", gateway.pid()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak memory")?;
    println!("\nThe gateway's peak memory: {}.", peak.trim());

    gateway.stop().await;
    let start = Instant::now();
    gateway.launch().await;
    let listening = start.elapsed();
    gateway.wait_for_hybrid_search().await;
    println!("A restart: serving after {listening:.0?}, hybrid after {:.0?}.", start.elapsed());
    Ok(())
}

async fn milliseconds(agent: &Agent, requests: &[Value]) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for arguments in requests.iter().cycle().take(SAMPLES) {
        let start = Instant::now();
        let reply = agent.helper("search_tools", arguments.clone()).await;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        ensure!(reply.verdict() == "ok", "{arguments} was answered with {}", reply.text);
    }
    Ok(times)
}
