//! A large organization after millions of calls: how fast the gateway starts, and how fast its pages answer.

mod organization;
mod pages;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use organization::Organization;
use serde_json::json;

use crate::{
    common::{gateway::processes, machine},
    support::api::{HTTP, Reply},
};

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value = "5000000")]
    calls: u64,
    #[arg(long, default_value = "3000")]
    tools: usize,
    #[arg(long, default_value = "5000")]
    members: usize,
    /// Real tools to begin with; the rest are made up
    #[arg(long)]
    catalog: Option<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    let mut organization = Organization::found(&options).await?;
    let Options { calls, tools, members, .. } = options;
    println!("{calls} calls over 30 days, {tools} tools, {members} members.\n");
    println!(
        "| Ready ms | First call ms | Hybrid search ms | Gateway MB | nats-server MB |\n|{}",
        "--:|".repeat(5)
    );
    for _ in 0..3 {
        restart(&mut organization).await?;
    }
    pages::measure(&organization).await
}

async fn restart(Organization { gateway, agent, .. }: &mut Organization) -> Result<()> {
    gateway.stop().await;
    let start = Instant::now();
    gateway.launch().await;
    let readiness = Reply::to(HTTP.get(format!("{}/readyz", gateway.url))).await;
    ensure!(readiness.status == 200, "the gateway listens, and is not ready: {}", readiness.text);
    let ready = start.elapsed().as_millis();
    let verdict = agent.execute(organization::ACTION, json!({})).await.verdict();
    ensure!(verdict == "ok", "the first call was answered {verdict}");
    let called = start.elapsed().as_millis();
    gateway.wait_for_hybrid_search().await;
    ensure!(
        !agent.search(json!({"query": "create an invoice"})).await.is_empty(),
        "the search found nothing"
    );
    let searched = start.elapsed().as_millis();

    // The gateway lists its servers' tools again after a start.
    tokio::time::sleep(Duration::from_secs(5)).await;
    let processes = processes(gateway)?;
    let (ours, nats) = (machine::resident_mb(&processes[..1])?, machine::resident_mb(&processes[1..])?);
    println!("| {ready} | {called} | {searched} | {ours:.0} | {nats:.0} |");
    Ok(())
}
