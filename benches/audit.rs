//! How fast a long log is verified and replayed, and in how much memory.

#[path = "common/mod.rs"]
mod common;

use std::{
    fs::{self, File},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use common::{
    gateway::{launch, processes},
    machine, past, support,
};
use serde_json::{Value, json};
use support::{gateway::TestGateway, scene::Scene};
use toolgate_events::{Event, activity::Outcome, now};

const MEMBERS: usize = 50;
const POLL: Duration = Duration::from_millis(10);

/// Measures `toolgate audit` on a log of calls
#[derive(Parser)]
struct Options {
    /// How many activity events the log holds, two for each call
    #[arg(long, default_value = "1000000")]
    events: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(Options { events }) = common::options() else { return Ok(()) };
    let mut scene = Scene::around(launch().await?).await;
    let events = fill(&mut scene, events).await?;
    let gateway = &scene.gateway;
    let file = |name| gateway.data_dir().with_file_name(name).display().to_string();
    let (export, key, reply) = (file("export.jsonl"), file("audit.key"), file("reply.json"));
    fs::write(&key, gateway.cli(&["audit", "key"]).await)?;

    println!("{}; {events} events.\n", machine::description()?);
    println!(
        "| Command | Events/s | CPU µs an event | Peak MB, command | Peak MB, gateway |\n|---|---|---|---|---|"
    );
    measure(gateway, "export", &["export"], &export, events).await?;
    for (name, arguments, field, expected) in [
        ("verify FILE", &["verify", &export, "--key", &key][..], "replayed", events / 2),
        ("verify", &["verify"], "replayed", events / 2),
        ("replay", &["replay"], "activity", events),
    ] {
        measure(gateway, name, arguments, &reply, events).await?;
        let reply: Value = serde_json::from_slice(&fs::read(&reply)?)?;
        ensure!(reply[field] == expected, "{name} answered {reply}");
    }
    let oldest = scene.admin.activity("session=first").await;
    ensure!(oldest.len() == 1, "Activity has lost its first call");
    Ok(())
}

/// Has each member make one real call, and repeats those through the log's own writer. Returns the events' number.
async fn fill(scene: &mut Scene, events: u64) -> Result<u64> {
    support::scene::labelled_call(&scene.agent, "fixture.echo", "first").await;
    for _ in 0..MEMBERS {
        let agent = scene.person("member").await.agent;
        agent.select("fixture.echo").await;
        agent.execute("fixture.echo", json!({})).await;
    }
    let real = past::started_calls(&scene.gateway).await;
    let more = events / 2 - real.len() as u64;
    let mut again = real[1..].iter().cycle().cloned();
    past::append(&mut scene.gateway, more, || {
        (Event { time: now(), ..again.next().expect("it cycles") }, Outcome::Ok, 12)
    })
    .await?;
    Ok(2 * (more + real.len() as u64))
}

/// CPU time is that of the command, the gateway and nats-server together.
async fn measure(
    gateway: &TestGateway,
    name: &str,
    arguments: &[&str],
    output: &str,
    events: u64,
) -> Result<()> {
    let servers = processes(gateway)?;
    // This resets the process's peak.
    fs::write(format!("/proc/{}/clear_refs", gateway.pid()), "5")?;
    let (cpu_before, start) = (machine::cpu_time(&servers)?, Instant::now());
    let mut command = gateway.command(&[&["audit", "--json"], arguments].concat());
    let mut child = command.stdout(File::create(output)?).stderr(Stdio::piped()).spawn()?;
    let (pid, mut peak) = (child.id().context("the command has no process id")?, 0.0);
    // A process that has ended has no memory, and keeps its CPU time until it is waited for.
    while let Some(so_far) = machine::peak_mb(pid) {
        peak = so_far;
        tokio::time::sleep(POLL).await;
    }
    let seconds = start.elapsed().as_secs_f64();
    let cpu = machine::cpu_time(&[pid])? + machine::cpu_time(&servers)? - cpu_before;
    ensure!(child.wait().await?.success(), "{name} failed: {:?}", child.wait_with_output().await?);
    let (rate, cpu) = (events as f64 / seconds, cpu.as_secs_f64() * 1e6 / events as f64);
    let of_gateway = machine::peak_mb(gateway.pid()).context("the gateway has ended")?;
    println!("| `{name}` | {rate:.0} | {cpu:.1} | {peak:.0} | {of_gateway:.0} |");
    Ok(())
}
