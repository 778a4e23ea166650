//! The log against a real nats-server, and what these tests share.

mod appends;
mod control;
mod opening;
mod replicas;
mod vault;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use secrecy::SecretString;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use toolgate_events::{
    ActivityEvent, ControlEvent, Event, EventId, Payload, RequestId, Stream,
    activity::{CallFinished, Outcome},
    control::ProjectCreated,
};
use toolgate_projections::ControlView;

use super::{
    Log, LogError, LogSettings, Reader, Start,
    nats::{Nats, Outgoing, Stored},
    store::Store,
};

const DEADLINE: Duration = Duration::from_secs(60);

fn settings(folder: &Path) -> LogSettings {
    LogSettings { data_dir: folder.into(), ..LogSettings::default() }
}

async fn new_log() -> (TempDir, Log) {
    let folder = TempDir::new().unwrap();
    let log = Log::open(settings(folder.path())).await.unwrap();
    (folder, log)
}

async fn reopen(folder: &TempDir, log: Log) -> Log {
    log.close().await;
    Log::open(settings(folder.path())).await.unwrap()
}

async fn refusal(settings: LogSettings) -> String {
    format!("{:#}", Log::open(settings).await.err().expect("the log opened"))
}

async fn eventually(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(DEADLINE, wait).await.expect("the condition never held");
}

fn server_pid(folder: &TempDir) -> Pid {
    Pid::from_raw(fs::read_to_string(folder.path().join("nats/server.pid")).unwrap().parse().unwrap())
        .unwrap()
}

/// Kills the private server, and waits until the log works again.
async fn crash_server(folder: &TempDir, log: &Log) {
    let Store { nats, reads, .. } = &log.0.store;
    let before = [nats.connections(), reads.connections()];
    kill_process(server_pid(folder), Signal::KILL).unwrap();
    eventually(|| nats.connections() > before[0] && reads.connections() > before[1]).await;
    eventually(|| log.health().is_ok()).await;
}

fn blocks(folder: &TempDir, stream: &str) -> PathBuf {
    folder.path().join("nats/store/jetstream/TOOLGATE/streams").join(stream).join("msgs")
}

fn url(folder: &TempDir) -> SecretString {
    fs::read_to_string(folder.path().join("nats/url")).unwrap().into()
}

/// Someone who can publish to the log's NATS, and has none of its keys.
async fn stranger(folder: &TempDir) -> Nats {
    Nats::connect(&url(folder)).await.unwrap()
}

async fn stored(nats: &Nats, stream: &str, sequence: u64) -> Outgoing {
    let Stored { subject, headers, payload, .. } =
        nats.next_message(stream, ">", sequence - 1).await.unwrap().unwrap();
    let mut copy = async_nats::HeaderMap::new();
    for (name, values) in headers.unwrap().iter().filter(|(name, _)| name.to_string().starts_with("Toolgate"))
    {
        copy.insert(name.clone(), values[0].clone());
    }
    Outgoing { subject, headers: copy, payload }
}

async fn commit(log: &Log, event: impl Into<ControlEvent>) -> Result<Arc<ControlView>, LogError> {
    let event = event.into();
    log.control().commit(None, |_| Ok(Some(event.clone()))).await
}

fn project(name: &str) -> ProjectCreated {
    ProjectCreated { project: name.parse().unwrap() }
}

fn call() -> Event<ActivityEvent> {
    let request_id = RequestId::generate();
    Event::new(None, CallFinished { request_id, outcome: Outcome::Ok, cause: None, duration_ms: Some(1) })
}

/// The ids of the events up to the stream's present head.
async fn read_to_head<P: Payload>(log: &Log, reader: &mut Reader<P>) -> Vec<EventId> {
    let (head, mut ids) = (log.head(P::STREAM).await.unwrap(), Vec::new());
    loop {
        let batch = timeout(DEADLINE, reader.next()).await.unwrap().unwrap();
        ids.extend(batch.events.iter().map(|recorded| recorded.event.id));
        if batch.caught_up && batch.position >= head {
            return ids;
        }
    }
}

async fn activity(log: &Log) -> Vec<EventId> {
    read_to_head(log, &mut log.read::<ActivityEvent>(Start::After(0))).await
}
