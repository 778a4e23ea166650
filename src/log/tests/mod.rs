//! The log against a real nats-server, and what these tests share.

mod appends;

use std::{fs, path::Path, time::Duration};

use secrecy::SecretString;
use tempfile::TempDir;
use tokio::time::timeout;
use toolgate_events::{
    ActivityEvent, Event, EventId, Payload, RequestId, Stream,
    activity::{CallFinished, Outcome},
};

use super::{
    Log, LogSettings, Reader, Start,
    nats::{Nats, Outgoing},
};

const DEADLINE: Duration = Duration::from_secs(60);

fn settings(folder: &Path) -> LogSettings {
    LogSettings { data_dir: folder.into(), nats_url: None, master_key: None }
}

async fn new_log() -> (TempDir, Log) {
    let folder = TempDir::new().unwrap();
    let log = Log::open(settings(folder.path())).await.unwrap();
    (folder, log)
}

fn url(folder: &TempDir) -> SecretString {
    fs::read_to_string(folder.path().join("nats/url")).unwrap().into()
}

/// Someone who can publish to the log's NATS, and has none of its keys.
async fn stranger(folder: &TempDir) -> Nats {
    Nats::connect(&url(folder)).await.unwrap()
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
