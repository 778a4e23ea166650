//! What a seal says. Reading one takes no secret and no I/O.

use std::ops::{Index, IndexMut};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use toolgate_events::{Digest, Stream, Timestamp};

use crate::log::chain::Head;

pub const SEAL_SUBJECT: &str = "toolgate.seals.seal";
/// The most messages under one seal. Their fingerprints take a quarter of NATS's default message limit.
pub const RANGE_LIMIT: usize = 16_384;

/// Half of a SHA-256: to forge an event, one must find a second preimage of 128 bits.
pub type Fingerprint = [u8; 16];
/// Stands for a message that the gateway did not write.
pub const FOREIGN: Fingerprint = [0; 16];

pub fn fingerprint(payload: &[u8]) -> Fingerprint {
    *digest(&SHA256, payload).as_ref().first_chunk().expect("SHA-256 yields 32 bytes")
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Seal {
    pub time: Timestamp,
    /// The control stream's head at that time.
    pub control: Head,
    /// The last sequences that this seal and those before it cover.
    pub reach: PerStream<u64>,
    /// Absent if only the control stream has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

/// Consecutive messages of one stream.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Range {
    pub stream: Sealed,
    pub first: u64,
    pub last: u64,
    pub earliest: Timestamp,
    pub latest: Timestamp,
    /// The digest of the messages' fingerprints, end to end. They expire with the events, and the seal stays small.
    pub fingerprints: Digest,
    /// Their place in the stream of fingerprints.
    pub fingerprints_at: u64,
}

/// The streams whose events are not signed one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sealed {
    Sessions,
    Activity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerStream<T> {
    pub sessions: T,
    pub activity: T,
}

impl Sealed {
    pub const ALL: [Self; 2] = [Self::Sessions, Self::Activity];

    pub fn stream(self) -> Stream {
        match self {
            Self::Sessions => Stream::Sessions,
            Self::Activity => Stream::Activity,
        }
    }
}

impl<T> Index<Sealed> for PerStream<T> {
    type Output = T;

    fn index(&self, stream: Sealed) -> &T {
        match stream {
            Sealed::Sessions => &self.sessions,
            Sealed::Activity => &self.activity,
        }
    }
}

impl<T> IndexMut<Sealed> for PerStream<T> {
    fn index_mut(&mut self, stream: Sealed) -> &mut T {
        match stream {
            Sealed::Sessions => &mut self.sessions,
            Sealed::Activity => &mut self.activity,
        }
    }
}
