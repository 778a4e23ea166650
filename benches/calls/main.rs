//! What a tool call costs through the gateway, beside a direct call and a plain proxy.

mod cases;
#[path = "../common/mod.rs"]
mod common;
mod echo;
mod load;
mod report;
mod targets;
mod wire;

use std::{num::NonZeroUsize, time::Duration};

use anyhow::{Context, Result};
use clap::{Parser, builder::PossibleValuesParser};

use cases::{CASES, Case};
use common::{gateway::scratch_folder, machine, statistics::percentile, support};
use report::Sample;
use targets::Target;

const WARM_UP: Duration = Duration::from_millis(500);

/// Measures tool calls through toolgate, beside a direct call and nginx as a plain proxy
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// The cases to run, each a message size and a number of connections [default: all]
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,
    /// How many times each target is measured in a case
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How long one measurement lasts
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    duration: Duration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(Options { cases, rounds, duration }) = common::options() else { return Ok(()) };
    let (machine, sync) = (machine::description()?, machine::sync_micros(scratch_folder()?)?);
    println!("{machine}; a disk sync takes {sync:.0} µs. Medians of {rounds} rounds of {duration:?}.\n");

    let mut targets = targets::start(echo::start()?).await?;
    report::print_header();
    for case in CASES.iter().filter(|case| cases.is_empty() || cases.iter().any(|name| name == case.name)) {
        let samples = compare(&mut targets, case, rounds.get(), duration).await?;
        targets.iter().for_each(|target| report::print_row(case, target.name, &samples));
    }
    Ok(())
}

/// The targets take turns, and each round begins with another one.
async fn compare(
    targets: &mut [Target],
    case: &Case,
    rounds: usize,
    duration: Duration,
) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for round in 0..rounds {
        for turn in 0..targets.len() {
            let target = &mut targets[(round + turn) % targets.len()];
            let place = format!("{} failed in case {}", target.name, case.name);
            if round == 0 {
                measure(target, case, WARM_UP).await.context(place.clone())?;
            }
            samples.push(measure(target, case, duration).await.context(place)?);
        }
    }
    Ok(samples)
}

async fn measure(target: &mut Target, case: &Case, duration: Duration) -> Result<Sample> {
    let cpu_before = machine::cpu_time(&target.processes)?;
    let load::Run { elapsed, mut latencies } = load::run(&target.route, case, duration).await?;
    let calls = latencies.len();
    let lag = target.server.settle(calls).await?;
    let cpu = machine::cpu_time(&target.processes)? - cpu_before;
    Ok(Sample {
        target: target.name,
        calls,
        calls_per_second: calls as f64 / elapsed.as_secs_f64(),
        p50: percentile(&mut latencies, 50),
        p99: percentile(&mut latencies, 99),
        cpu_per_call: (!target.processes.is_empty()).then(|| cpu.as_secs_f64() * 1e6 / calls as f64),
        lag,
    })
}
