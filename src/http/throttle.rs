//! Allows each key a burst of attempts, and after that one in each interval, at all nodes together.

use std::{
    collections::HashMap,
    future::ready,
    hash::Hash,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    gateway::Work,
    log::{Log, LogError},
    peers::{Message, Tally},
};

pub struct Throttle<K>(Tally<(Step, K), bool>);

#[derive(Serialize, Deserialize)]
enum Step {
    Admit,
    Forgive,
}

impl<K: Message + Eq + Hash> Throttle<K> {
    pub fn open(log: &Log, topic: &'static str, work: &Work, burst: u32, interval: Duration) -> Self {
        // When each key has its whole burst again. A key that has it is forgotten.
        let rested = Mutex::new(HashMap::<K, Instant>::new());
        Self(Tally::open(log, topic, work, move |(step, key)| {
            let (mut keys, now) = (rested.lock(), Instant::now());
            keys.retain(|_, rested| *rested > now);
            let rested = keys.entry(key).or_insert(now);
            match step {
                Step::Admit if *rested + interval > now + interval * burst => return ready(false),
                Step::Admit => *rested += interval,
                Step::Forgive => *rested = rested.checked_sub(interval).unwrap_or(now),
            }
            ready(true)
        }))
    }

    /// Counts an attempt, unless it is one too many.
    pub async fn admit(&self, key: K) -> Result<bool, LogError> {
        self.0.ask((Step::Admit, key)).await
    }

    /// Takes back an attempt that should not count.
    pub async fn forgive(&self, key: K) {
        drop(self.0.ask((Step::Forgive, key)).await);
    }
}
