//! Ten thousand calls, none of which the upstream answers until it has them all.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    common::{
        gateway::{launch, processes},
        machine,
    },
    echo,
    load::{self, Load, Response, Route},
    targets::gateway::{check_record, route},
    wire,
};

const CALLS: usize = 10_000;
/// The last few calls share connections, so that both sides fit under a limit of 20,000 open files.
const BATCHES: usize = 3;
const BATCH: usize = 100;

pub async fn run() -> Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let gateway = launch().await?;
    let route = route(&gateway, echo::start(None, Some(CALLS))?, &["echo"]).await?;
    let processes = processes(&gateway)?;
    let (before, start) = (machine::resident_mb(&processes)?, Instant::now());

    let load = Load::echo(100, CALLS - BATCHES * BATCH);
    let batches = try_join_all((0..BATCHES).map(|number| batch(&route, load, number)));
    tokio::try_join!(load::run(&route, load, Duration::ZERO), batches)?;
    let elapsed = start.elapsed();
    let peak: f64 = processes.iter().filter_map(|pid| machine::peak_mb(*pid)).sum();
    check_record(&gateway, CALLS).await?;
    println!("{CALLS} calls were open at once, and all were answered rightly within {elapsed:.1?}.");
    println!("The gateway and nats-server held {before:.0} MB before, and {peak:.0} MB at their peaks.");
    Ok(())
}

async fn batch(route: &Route, load: Load, number: usize) -> Result<()> {
    let ids = || (0..BATCH).map(|place| (CALLS + number * BATCH + place) as u64);
    let calls: Vec<_> = ids().map(|id| route.call(load, &id.to_string(), &id.to_string()).concat()).collect();
    let (mut stream, mut buffer) = (TcpStream::connect(route.address).await?, Vec::new());
    // Only this revision has batches.
    wire::encode(
        &mut buffer,
        &route.head.replace("2025-11-25", "2025-03-26"),
        &["[", &calls.join(","), "]"],
    )?;
    stream.write_all(&buffer).await?;
    let reply = wire::read(&mut stream, &mut buffer).await?.context("the connection was closed")?;
    let answers: Vec<Response> = serde_json::from_slice(reply.body)?;
    let right = answers.iter().zip(ids()).filter(|(answer, id)| answer.echoes(*id, &id.to_string()));
    ensure!(right.count() == BATCH, "a batch had a wrong reply");
    Ok(())
}
