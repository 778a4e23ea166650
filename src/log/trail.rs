//! The events that this process has just stored, kept for one reader, so that NATS need not send them back.

use std::{collections::VecDeque, mem, time::Duration};

use async_nats::Subject;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::nats::{Page, Stored};

/// A reader that falls further behind reads from NATS until it is near again.
const CAPACITY: usize = 65_536;
const PAGE: usize = 8192;

#[derive(Default)]
pub struct Trail {
    /// Each under the sequence that NATS acknowledged, the newest last.
    events: Mutex<VecDeque<(u64, Bytes)>>,
    grown: Notify,
}

impl Trail {
    pub fn extend(&self, written: &[(u64, Bytes)]) {
        let mut events = self.events.lock();
        events.extend(written.iter().cloned());
        let excess = events.len().saturating_sub(CAPACITY);
        events.drain(..excess);
        drop(events);
        self.grown.notify_one();
    }

    /// The events that follow `position` without a gap, if there are `least` of them or more.
    pub async fn after(&self, position: u64, least: usize, patience: Duration) -> Option<Page> {
        let arrival = async {
            while self.is_spent_at(position) {
                self.grown.notified().await;
            }
        };
        if self.is_spent_at(position) && !patience.is_zero() {
            timeout(patience, arrival).await.ok()?;
        }
        let mut events = self.events.lock();
        let unbroken = events.iter().zip(position + 1..).take_while(|((sequence, _), next)| sequence == next);
        let count = Some(unbroken.take(PAGE).count()).filter(|count| *count >= least)?;
        let stored = |(sequence, payload)| Stored {
            sequence,
            subject: Subject::from_static(""),
            headers: None,
            payload,
        };
        let messages = events.drain(..count).map(stored).collect();
        Some(Page { messages, position: position + count as u64, caught_up: events.is_empty() })
    }

    pub fn take(&self) -> VecDeque<(u64, Bytes)> {
        mem::take(&mut self.events.lock())
    }

    /// Forgets what has been read.
    fn is_spent_at(&self, position: u64) -> bool {
        let mut events = self.events.lock();
        while events.pop_front_if(|(sequence, _)| *sequence <= position).is_some() {}
        events.is_empty()
    }
}
