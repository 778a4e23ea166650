//! Fills Activity with calls spread over 90 days, and measures writing them, opening it, and every kind of query.
//!
//! `cargo bench -p toolgate-projections --bench usage`. `CALLS` sets how many, five million by default, and
//! `DATABASES` which of `sqlite,postgres`. CPU time is this process's, so it leaves out PostgreSQL's own.

mod calls;
#[path = "../../tests/postgres/mod.rs"]
mod postgres;
mod queries;

use std::{
    env,
    error::Error,
    time::{Duration, Instant},
};

use calls::Calls;
use cpu_time::ProcessTime;
use sqlx::{Connection, PgConnection};
use toolgate_events::Digest;
use toolgate_projections::activity::ActivityStore;

/// As in the gateway.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let count: u64 = env::var("CALLS").map_or(Ok(5_000_000), |calls| calls.parse())?;
    for database in env::var("DATABASES").unwrap_or("sqlite,postgres".into()).split(',') {
        println!("# {database}, {count} calls");
        let log = Digest::of("log");
        match database {
            "sqlite" => {
                let folder = tempfile::TempDir::new()?;
                let path = folder.path().join("activity.db");
                measure(count, async || Ok(ActivityStore::open_sqlite(&path, log, None).await?)).await?;
                println!("file: {} bytes a call", path.metadata()?.len() / count);
            }
            "postgres" => {
                let server = postgres::Postgres::start();
                measure(count, async || Ok(ActivityStore::postgres(&server.url(), log, None)?)).await?;
                let size = sqlx::query_scalar::<_, i64>("SELECT pg_database_size(current_database())");
                let size = size.fetch_one(&mut PgConnection::connect(&server.url()).await?).await?;
                println!("database: {} bytes a call", size.cast_unsigned() / count);
            }
            _ => return Err("DATABASES takes sqlite and postgres".into()),
        }
    }
    Ok(())
}

async fn measure(count: u64, open: impl AsyncFn() -> Outcome<ActivityStore>) -> Outcome {
    let (store, mut calls) = (open().await?, Calls::new(count));
    store.prepare().await?;
    for fifth in 1..=5 {
        let (mut spent, before) = (Spent::default(), calls.started);
        while calls.started < count * fifth / 5 {
            let (after, events) = (calls.sequence, calls.next_batch());
            let (applied, took) = timed(store.apply(after, &events, calls.sequence)).await;
            applied?;
            spent = Spent { wall: spent.wall + took.wall, cpu: spent.cpu + took.cpu };
        }
        let [wall, cpu] = [spent.wall, spent.cpu].map(|time| time / (calls.started - before).max(1) as u32);
        println!("writing up to call {}: {cpu:.1?} of CPU and {wall:.1?} of time a call", calls.started);
    }
    store.close().await;

    let (store, Spent { wall, cpu }) = timed(async {
        let store = open().await?;
        store.prepare().await?;
        store.running(store.checkpoint().await?).await?;
        Outcome::Ok(store)
    })
    .await;
    println!("opening: {cpu:.1?} of CPU and {wall:.1?} of time");
    let store = store?;
    queries::measure(&store, &calls).await?;
    store.close().await;
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Spent {
    wall: Duration,
    cpu: Duration,
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, Spent) {
    let (wall, cpu) = (Instant::now(), ProcessTime::now());
    (work.await, Spent { wall: wall.elapsed(), cpu: cpu.elapsed() })
}
