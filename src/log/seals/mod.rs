//! Seals: a signed chain that vouches for every session and activity event, and for the control stream's head.

mod draft;
mod seal;
mod sealer;

use std::{sync::Arc, time::Duration};

pub use seal::*;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use self::sealer::Sealer;
use super::{Control, Fleet, LogError, chain::Head, keys::Keys, store::Store, trail::Trail};

/// Seals are kept for ever, so a quiet gateway makes few. A full range is sealed at once.
const SEAL_INTERVAL: Duration = Duration::from_secs(30);
const DRAFT_INTERVAL: Duration = Duration::from_millis(250);

const RIVALS: usize = 8;
const RIVALLED: &str = "someone else is writing to the stream of seals";

pub(super) struct Seals {
    sources: Sources,
    /// Absent during a step, so that after one that failed or was cancelled the stream says where things stand.
    sealer: Mutex<Option<Sealer>>,
}

pub(super) struct Sources {
    pub store: Store,
    pub keys: Arc<Keys>,
    pub control: Control,
    pub written: PerStream<Arc<Trail>>,
}

/// How far the seals go.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// The last seal.
    pub head: Head,
    pub control: Head,
    pub reach: PerStream<u64>,
}

impl Seals {
    pub fn new(sources: Sources) -> Arc<Self> {
        Arc::new(Self { sources, sealer: Mutex::new(None) })
    }

    /// Seals all that is stored.
    pub async fn seal(&self) -> Result<Extent, LogError> {
        // Another node may have sealed since this one last did, or be sealing now.
        for _ in 1..RIVALS {
            match self.step(true).await {
                Err(LogError::Unavailable(cause)) if cause == RIVALLED => {}
                outcome => return outcome,
            }
        }
        self.step(true).await
    }

    pub async fn keep_sealing(self: Arc<Self>, fleet: Fleet) {
        let (mut next, mut failing) = (Instant::now() + SEAL_INTERVAL, false);
        loop {
            sleep(DRAFT_INTERVAL).await;
            if !fleet.is_on_duty() {
                self.stand_down().await;
                // Whoever takes over seals at once what the last node left.
                next = Instant::now();
                continue;
            }
            let due = Instant::now() >= next;
            let outcome = if due { self.seal().await } else { self.step(false).await };
            match &outcome {
                Ok(_) if due => next = Instant::now() + SEAL_INTERVAL,
                Err(error) if !failing => tracing::warn!("sealing is put off: {error}"),
                _ => {}
            }
            failing = outcome.is_err();
        }
    }

    /// Forgets the drafts, which the node on duty reads from the streams.
    async fn stand_down(&self) {
        *self.sealer.lock().await = None;
        for stream in Sealed::ALL {
            self.sources.written[stream].take();
        }
    }

    async fn step(&self, to_the_head: bool) -> Result<Extent, LogError> {
        let mut slot = self.sealer.lock().await;
        let mut sealer = match slot.take() {
            Some(sealer) => sealer,
            None => Sealer::resume(&self.sources).await?,
        };
        for stream in Sealed::ALL {
            sealer.draft_written(&self.sources, stream).await?;
        }
        if to_the_head {
            sealer.seal_all(&self.sources).await?;
        }
        Ok(slot.insert(sealer).extent)
    }
}
