//! The events that a writer has stored, so that sealing them need not read them back from NATS.

use std::mem;

use bytes::Bytes;
use parking_lot::Mutex;

/// What does not fit is read back after all.
const CAPACITY: usize = 65_536;

#[derive(Default)]
pub struct Tap(Mutex<Vec<(u64, Bytes)>>);

impl Tap {
    pub fn note(&self, written: &[(u64, Bytes)]) {
        let mut stored = self.0.lock();
        if stored.len() < CAPACITY {
            stored.extend_from_slice(written);
        }
    }

    pub fn take(&self) -> Vec<(u64, Bytes)> {
        mem::take(&mut self.0.lock())
    }
}
