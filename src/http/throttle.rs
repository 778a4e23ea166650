//! Allows each key a burst of attempts, and after that one in each interval.

use std::{
    collections::HashMap,
    hash::Hash,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub struct Throttle<K> {
    burst: u32,
    interval: Duration,
    /// When each key has its whole burst again. A key that has it is forgotten.
    rested: Mutex<HashMap<K, Instant>>,
}

impl<K: Eq + Hash> Throttle<K> {
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, rested: Mutex::default() }
    }

    /// Counts an attempt, unless it is one too many.
    pub fn admit(&self, key: K) -> bool {
        let (mut keys, now) = (self.rested.lock(), Instant::now());
        keys.retain(|_, rested| *rested > now);
        let rested = keys.entry(key).or_insert(now);
        let admitted = *rested + self.interval <= now + self.interval * self.burst;
        if admitted {
            *rested += self.interval;
        }
        admitted
    }

    /// Takes back an attempt that should not count.
    pub fn forgive(&self, key: &K) {
        if let Some(rested) = self.rested.lock().get_mut(key) {
            *rested -= self.interval;
        }
    }
}
