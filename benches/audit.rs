//! How fast a long log is verified and replayed, and in how much memory.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "common/mod.rs"]
mod common;

use std::{
    fs::{self, File},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use common::{
    gateway::{launch, processes},
    machine, support,
};
use serde_json::{Value, json};
use support::{gateway::TestGateway, scene::Scene};
use toolgate::log::{Log, LogSettings};
use toolgate_events::{
    ActivityEvent, Event, RequestId, Stream,
    activity::{CallFinished, CallStarted, Outcome},
};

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
        "| Command | Events/s | CPU µs an event | Peak MiB, command | Peak MiB, gateway |\n|---|---|---|---|---|"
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
    scene.admin.activity("").await;
    let real = scene.gateway.streams().await.events::<ActivityEvent>().await;
    let mut calls = real.iter().skip(2).map(|recorded| &recorded.event).cycle();
    scene.gateway.stop().await;

    let log = Log::open(LogSettings { data_dir: scene.gateway.data_dir(), ..LogSettings::default() }).await?;
    let (mut written, revision) = (real.len() as u64, log.control().view().revision);
    while written < events {
        let Some(Event { actor, data: ActivityEvent::CallStarted(call), .. }) = calls.next() else {
            continue;
        };
        let request_id = RequestId::generate();
        log.emit(&Event::new(*actor, CallStarted { request_id, revision, ..call.clone() }));
        let finished = CallFinished { request_id, outcome: Outcome::Ok, cause: None, duration_ms: Some(12) };
        log.emit(&Event::new(*actor, finished));
        written += 2;
        if written % 4096 == 0 {
            log.head(Stream::Activity).await?;
        }
    }
    log.close().await;

    scene.gateway.launch().await;
    // The first start fills the Activity database, which must not run beside a measurement.
    loop {
        match scene.admin.get("/activity?limit=1").await {
            reply if reply.status == 200 => return Ok(written),
            reply if reply.text.contains("activity_behind") => {}
            reply => bail!("Activity answered {}", reply.text),
        }
    }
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
    let (pid, mut peak) = (child.id().context("the command has no process id")?, 0);
    // A process that has ended has no memory, and keeps its CPU time until it is waited for.
    while let Some(so_far) = peak_mib(pid) {
        peak = so_far;
        tokio::time::sleep(POLL).await;
    }
    let seconds = start.elapsed().as_secs_f64();
    let cpu = machine::cpu_time(&[pid])? + machine::cpu_time(&servers)? - cpu_before;
    ensure!(child.wait().await?.success(), "{name} failed: {:?}", child.wait_with_output().await?);
    let (rate, cpu) = (events as f64 / seconds, cpu.as_secs_f64() * 1e6 / events as f64);
    let of_gateway = peak_mib(gateway.pid()).context("the gateway has ended")?;
    println!("| `{name}` | {rate:.0} | {cpu:.1} | {peak} | {of_gateway} |");
    Ok(())
}

fn peak_mib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()? / 1024)
}
