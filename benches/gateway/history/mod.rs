//! A large organization after millions of calls: how fast the gateway starts, and how fast its pages answer.

mod pages;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    common::{gateway::processes, machine},
    organization::{self, Organization, Size},
    support::api::{HTTP, Reply},
};

pub async fn run(size: Size) -> Result<()> {
    let mut organization = Organization::found(&size).await?;
    let Size { calls, days, tools, members, .. } = size;
    println!("{calls} calls over {days} days, {tools} tools, {members} members.\n");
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
    tokio::time::sleep(Duration::from_secs(10)).await;
    let processes = processes(gateway)?;
    let (ours, nats) = (machine::resident_mb(&processes[..1])?, machine::resident_mb(&processes[1..])?);
    println!("| {ready} | {called} | {searched} | {ours:.0} | {nats:.0} |");
    Ok(())
}
