//! The messages that the next seal of a stream will cover.

use toolgate_events::{Digest, Timestamp, now, time_of};

use super::{FOREIGN, Fingerprint, RANGE_LIMIT, Range, Sealed, fingerprint};

#[derive(Default)]
pub struct Draft {
    /// The last sequence that is sealed or drafted.
    pub position: u64,
    fingerprints: Vec<Fingerprint>,
    times: Option<(Timestamp, Timestamp)>,
}

impl Draft {
    pub fn after(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.fingerprints.is_empty()
    }

    /// A range has no holes, so messages that vanished before they were sealed show between two seals.
    pub fn takes(&self, sequence: u64) -> bool {
        self.is_empty() || (sequence == self.position + 1 && self.fingerprints.len() < RANGE_LIMIT)
    }

    /// A message without an `event` is foreign.
    pub fn add(&mut self, sequence: u64, event: Option<&[u8]>) {
        self.position = sequence;
        self.fingerprints.push(event.map_or(FOREIGN, fingerprint));
        if let Some(time) = event.and_then(time_of) {
            let (earliest, latest) = self.times.unwrap_or((time, time));
            self.times = Some((earliest.min(time), latest.max(time)));
        }
    }

    pub fn fingerprints(&self) -> &[u8] {
        self.fingerprints.as_flattened()
    }

    /// Leaves the draft empty.
    pub fn finish(&mut self, stream: Sealed, fingerprints_at: u64) -> Range {
        let (earliest, latest) = self.times.unwrap_or((now(), now()));
        let (first, last) = (self.position + 1 - self.fingerprints.len() as u64, self.position);
        let fingerprints = Digest::of(self.fingerprints());
        *self = Self::after(last);
        Range { stream, first, last, earliest, latest, fingerprints, fingerprints_at }
    }
}
