//! What a tool call costs through the gateway, beside a direct call, a plain proxy and another gateway.

mod cases;
mod report;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use cases::{CASES, Case, GITHUB_TOOL};
use clap::{Args, builder::PossibleValuesParser};
use report::Sample;

use crate::{
    common::{catalog::Catalog, machine, statistics::percentile},
    echo, load,
    targets::{self, Target},
};

const WARM_UP: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    /// The cases to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,
    /// A catalog with GitHub's tools. Without it, the case that needs one is left out
    #[arg(long)]
    catalog: Option<PathBuf>,
    /// How many times each target is measured in a case
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How long one measurement lasts
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    duration: Duration,
}

pub async fn run(Options { cases, catalog, rounds, duration }: Options) -> Result<()> {
    let catalog = catalog.as_deref().map(Catalog::read).transpose()?;
    let github = catalog.as_ref().map(|catalog| {
        let found = catalog.actions().find(|(name, _)| name.strip_prefix("github.") == Some(GITHUB_TOOL));
        found.map(|(_, tool)| tool).with_context(|| format!("the catalog has no github.{GITHUB_TOOL}"))
    });
    let github = github.transpose()?;
    let tools = Vec::from_iter(["echo"].into_iter().chain(github.map(|_| GITHUB_TOOL)));
    let mut targets = targets::start(echo::start(github, None)?, &tools).await?;

    println!("Medians of {rounds} rounds of {duration:?}.\n");
    report::print_header();
    for case in CASES.iter().filter(|case| cases.is_empty() || cases.iter().any(|name| name == case.name)) {
        if !tools.contains(&case.load.tool) {
            println!("| {} | not run: it needs --catalog |", case.name);
            continue;
        }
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
    let load::Run { elapsed, mut latencies } = load::run(&target.route, case.load, duration).await?;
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
        megabytes: (!target.processes.is_empty())
            .then(|| machine::resident_mb(&target.processes))
            .transpose()?,
        lag,
    })
}
