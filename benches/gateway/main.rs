//! Benchmarks of the release program, under its default settings, through the interfaces that its users call.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod echo;
mod features;
mod history;
mod load;
mod models;
mod open_calls;
mod organization;
mod soak;
mod targets;
mod wire;

use anyhow::Result;
use clap::Parser;
use common::{gateway::scratch_folder, machine, support};

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
enum Benchmark {
    /// Tool calls, beside a direct call, nginx and mcp-proxy
    Compare(compare::Options),
    /// Memory with ten thousand calls open at a slow upstream
    OpenCalls,
    /// Full load for a long time
    Soak(soak::Options),
    /// A restart and every page, after millions of calls
    History(organization::Size),
    /// What the model endpoint adds to a stream's first chunk
    Models,
    /// Every feature through every interface, at a usual size and at ten times that
    Features,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(benchmark) = common::options() else { return Ok(()) };
    let (machine, sync) = (machine::description()?, machine::sync_micros(scratch_folder()?)?);
    println!("{machine}; a disk sync takes {sync:.0} µs.");
    match benchmark {
        Benchmark::Compare(options) => compare::run(options).await,
        Benchmark::OpenCalls => open_calls::run().await,
        Benchmark::Soak(options) => soak::run(options).await,
        Benchmark::History(options) => history::run(options).await,
        Benchmark::Features => features::run().await,
        Benchmark::Models => models::run().await,
    }
}
