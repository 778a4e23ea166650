//! Full load for a long time: whether the gateway slows, grows or lets Activity fall behind.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tokio::time::{Instant, sleep};

use crate::{
    common::{
        gateway::{launch, processes},
        machine,
        statistics::percentile,
    },
    echo,
    load::{self, Load, Run},
    support::gateway::TestGateway,
    targets::{
        direct,
        gateway::{check_record, lag, route},
    },
};

const WINDOWS: u32 = 10;

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
}

pub async fn run(Options { duration }: Options) -> Result<()> {
    let gateway = launch().await?;
    let upstream = echo::start(None, None)?;
    let route = route(&gateway, upstream, &["echo"]).await?;
    let (processes, window, mut calls) = (processes(&gateway)?, duration / WINDOWS, 0);
    println!(
        "\n| Until | Calls/s | Direct calls/s | p99 ms | Worst Activity lag ms | Gateway MB | nats-server MB | CPU µs a call: gateway | nats-server |\n|{}",
        "--:|".repeat(9)
    );
    let cpu = || anyhow::Ok([machine::cpu_time(&processes[..1])?, machine::cpu_time(&processes[1..])?]);
    for number in 1..=WINDOWS {
        let before = cpu()?;
        let (Run { elapsed, mut latencies }, lag) =
            tokio::try_join!(load::run(&route, Load::echo(100, 256), window), worst_lag(&gateway, window))?;
        calls += latencies.len();
        let after = cpu()?;
        let [our_cpu, nats_cpu] =
            [0, 1].map(|of| ((after[of] - before[of]) / latencies.len() as u32).as_micros());
        let rate = latencies.len() as f64 / elapsed.as_secs_f64();
        let (p99, lag) = (percentile(&mut latencies, 99) / 1e3, lag.as_millis());
        let (ours, nats) = (machine::resident_mb(&processes[..1])?, machine::resident_mb(&processes[1..])?);
        // It shows how fast the machine itself is by now.
        let alone = load::run(&direct(upstream), Load::echo(100, 256), window / 100).await?;
        let direct = alone.latencies.len() as f64 / alone.elapsed.as_secs_f64();
        println!(
            "| {:?} | {rate:.0} | {direct:.0} | {p99:.1} | {lag} | {ours:.0} | {nats:.0} | {our_cpu} | {nats_cpu} |",
            window * number
        );
    }
    check_record(&gateway, calls).await?;
    println!("\n{calls} calls. For a million of them:");
    let streams = ["ACTIVITY", "FINGERPRINTS", "SEALS"]
        .map(|name| format!("nats/store/jetstream/TOOLGATE/streams/TOOLGATE_{name}"));
    for path in streams.iter().map(String::as_str).chain(["activity.db"]) {
        println!(
            "- {:.2} MB in {path}",
            machine::stored_mb(&gateway.data_dir().join(path))? * 1e6 / calls as f64
        );
    }
    Ok(())
}

/// Asks twice a second.
async fn worst_lag(gateway: &TestGateway, window: Duration) -> Result<Duration> {
    const PAUSE: Duration = Duration::from_millis(500);
    let (end, mut worst) = (Instant::now() + window, Duration::ZERO);
    while Instant::now() + 2 * PAUSE < end {
        sleep(PAUSE).await;
        worst = worst.max(lag(gateway).await?);
    }
    Ok(worst)
}
