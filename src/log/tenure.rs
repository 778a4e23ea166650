//! Keeps a second gateway off a shared NATS, where it would pass calls on rules that this one has revoked.
//!
//! The gateway in office appends a heartbeat, conditionally, and serves only for a short term after each.
//! A newcomer takes over once the holder has left, or has been silent for longer than a term.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    LogError,
    error::Fault,
    keys::Keys,
    nats::{Nats, RETRY},
};

const STREAM: &str = "TOOLGATE_NODES";
const PREFIX: &str = "toolgate.nodes.";
const BEAT: Duration = Duration::from_millis(500);
const TERM: Duration = Duration::from_secs(3);
/// A term, and a margin for clocks that run at different speeds.
const SILENCE: Duration = Duration::from_millis(3200);
const OCCUPIED: &str = "another toolgate is running on this NATS: stop it first, or use another NATS account";

/// Whether this gateway may serve.
#[derive(Clone)]
pub struct Tenure {
    fault: Fault,
    /// Absent with a private server, where the data folder's lock does the job.
    term: Option<Arc<Term>>,
}

struct Term {
    origin: Instant,
    /// In milliseconds from `origin`.
    end: AtomicU64,
}

#[derive(Serialize, Deserialize)]
struct Heartbeat {
    node: Uuid,
    /// Its own place in the stream, so that a copy counts for nothing.
    sequence: u64,
    leaving: bool,
}

pub struct Holder {
    nats: Nats,
    keys: Arc<Keys>,
    node: Uuid,
    position: u64,
    term: Arc<Term>,
    fault: Fault,
}

impl Tenure {
    pub fn unopposed(fault: Fault) -> Self {
        Self { fault, term: None }
    }

    pub fn check(&self) -> Result<(), LogError> {
        self.fault.check()?;
        match &self.term {
            Some(term) if term.origin.elapsed() >= Duration::from_millis(term.end.load(Relaxed)) => {
                Err(LogError::unavailable("NATS has not confirmed that this is the only gateway"))
            }
            _ => Ok(()),
        }
    }
}

impl Holder {
    pub async fn take_office(nats: Nats, keys: Arc<Keys>, fault: Fault) -> anyhow::Result<Self> {
        nats.ensure_stream(STREAM, PREFIX, json!({"max_age": Duration::from_mins(2).as_nanos() as u64}))
            .await?;
        let term = Arc::new(Term { origin: Instant::now(), end: AtomicU64::new(0) });
        let mut holder = Self { nats, keys, node: Uuid::new_v4(), position: 0, term, fault };
        let vacant = holder.rival().await?.is_none_or(|heartbeat| heartbeat.leaving);
        let takeover = Instant::now() + if vacant { Duration::ZERO } else { SILENCE };
        while Instant::now() < takeover || !holder.beat(false).await? {
            sleep(RETRY).await;
            ensure!(holder.rival().await?.is_none_or(|heartbeat| heartbeat.leaving), OCCUPIED);
        }
        Ok(holder)
    }

    pub fn tenure(&self) -> Tenure {
        Tenure { fault: self.fault.clone(), term: Some(self.term.clone()) }
    }

    /// Stays in office until `stop`, and then leaves it, so that the next start need not wait.
    pub async fn serve(mut self, stop: CancellationToken) {
        let mut pause = BEAT;
        while stop.run_until_cancelled(sleep(pause)).await.is_some() {
            pause = if self.renew(false).await.is_ok() { BEAT } else { RETRY };
        }
        self.term.end.store(0, Relaxed);
        drop(self.renew(true).await);
    }

    async fn renew(&mut self, leaving: bool) -> Result<(), LogError> {
        self.fault.check()?;
        while !self.beat(leaving).await? {
            if self.rival().await?.is_some() {
                return Err(self.fault.raise(LogError::Fatal("another toolgate has taken it over".into())));
            }
        }
        Ok(())
    }

    /// False if someone has appended since `position`.
    async fn beat(&mut self, leaving: bool) -> Result<bool, LogError> {
        let end = self.term.origin.elapsed() + TERM;
        let heartbeat = json!(Heartbeat { node: self.node, sequence: self.position + 1, leaving });
        let message = self.keys.authenticate(format!("{PREFIX}heartbeat"), heartbeat.to_string().into());
        let stored = self.nats.append_after(self.position, message).await?;
        if stored {
            self.position += 1;
            self.term.end.store(if leaving { 0 } else { end.as_millis() as u64 }, Relaxed);
        }
        Ok(stored)
    }

    /// Reads to the end of the stream, and returns the last heartbeat of another gateway on the way.
    async fn rival(&mut self) -> Result<Option<Heartbeat>, LogError> {
        let head = self.nats.last_sequence(STREAM).await?;
        let (mut after, mut rival) = (self.position.min(head), None);
        while let Some(message) = self.nats.next_message(STREAM, ">", after).await? {
            after = message.sequence;
            let heartbeat = serde_json::from_slice::<Heartbeat>(&message.payload).ok().filter(|heartbeat| {
                self.keys.is_authentic(&message) && heartbeat.sequence == after && heartbeat.node != self.node
            });
            rival = heartbeat.or(rival);
        }
        self.position = after.max(head);
        Ok(rival)
    }
}
