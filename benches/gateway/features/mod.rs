//! Every feature through every interface, at a usual size and at ten times that, to find what outgrows its job.

mod administration;
mod agents;
mod endpoints;

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    common::statistics::median,
    organization::{Organization, Size},
    support::api::Reply,
};

/// Each feature is repeated this often, or until this time has passed.
const REPEATS: usize = 21;
const PATIENCE: Duration = Duration::from_millis(700);

struct Trial {
    /// For arguments and requests: escapes, several scripts and many fields.
    payload: serde_json::Value,
    /// Each feature's median, in milliseconds.
    times: Vec<(String, f64)>,
}

pub async fn run() -> Result<()> {
    let (usual, large) = (Trial::at(1).await?, Trial::at(10).await?);
    println!("The usual size is 300 tools, 200 members, 20,000 past calls and arguments of 10 KB.\n");
    println!("| Feature | Usual ms | Ten times ms | Growth |\n|---|{}", "--:|".repeat(3));
    for ((name, usual), (_, large)) in usual.times.iter().zip(&large.times) {
        println!("| {name} | {usual:.2} | {large:.2} | {:.1} |", large / usual);
    }
    Ok(())
}

impl Trial {
    async fn at(scale: usize) -> Result<Self> {
        let size = Size {
            calls: 20_000 * scale as u64,
            days: 0,
            tools: 300 * scale,
            members: 200 * scale,
            catalog: None,
        };
        let mut organization = Organization::found(&size).await?;
        organization.gateway.flags.push("--allow-commands".into());
        organization.gateway.restart().await;
        organization.gateway.wait_for_hybrid_search().await;
        let row = |id| serde_json::json!({"id": id, "tags": ["a", "b"], "note": "A \"quoted\" line,\nand größer 大 than the last one.\t"});
        let rows: Vec<_> = (0..100 * scale).map(row).collect();
        let mut trial = Self { payload: serde_json::json!({"title": "x", "rows": rows}), times: Vec::new() };
        endpoints::measure(&mut trial, &organization).await?;
        agents::measure(&mut trial, &organization).await?;
        administration::measure(&mut trial, &organization).await?;
        Ok(trial)
    }

    /// Every answer must hold `expected`.
    async fn time<T: Debug>(
        &mut self,
        name: &str,
        expected: &str,
        mut feature: impl AsyncFnMut(usize) -> T,
    ) -> Result<()> {
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < REPEATS && (times.len() < 3 || began.elapsed() < PATIENCE) {
            let start = Instant::now();
            let answer = feature(times.len()).await;
            times.push(start.elapsed().as_secs_f64() * 1e3);
            let answer = format!("{answer:?}");
            ensure!(answer.contains(expected), "{name} answered without {expected}: {answer:.600}");
        }
        self.times.push((name.into(), median(times)));
        Ok(())
    }
}

/// Sends a copy, so that building the request is not timed.
async fn again(request: &reqwest::RequestBuilder) -> Reply {
    Reply::to(request.try_clone().expect("its body is in memory")).await
}
