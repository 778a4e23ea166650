//! A message on its way into a stream, and one read back.

use async_nats::{HeaderMap, HeaderName, Subject};
use bytes::Bytes;

use crate::log::chain::Link;

#[derive(Clone)]
pub struct Outgoing {
    pub subject: Subject,
    pub headers: HeaderMap,
    pub payload: Bytes,
}

impl Outgoing {
    pub fn new(subject: String, payload: Vec<u8>) -> Self {
        Self { subject: subject.into(), headers: HeaderMap::new(), payload: payload.into() }
    }
}

pub struct Stored {
    pub sequence: u64,
    pub subject: Subject,
    pub headers: Option<HeaderMap>,
    pub payload: Bytes,
}

impl Stored {
    pub fn link(&self) -> Link<'_> {
        Link { sequence: self.sequence, subject: &self.subject, payload: &self.payload }
    }

    pub fn header(&self, name: &'static str) -> Option<&str> {
        Some(self.headers.as_ref()?.get(HeaderName::from_static(name))?.as_str())
    }
}

/// Says once for a whole read which messages were ignored. Their subjects and content are a stranger's text.
pub fn report_foreign(stream: &str, sequences: &[u64]) {
    if let (Some(first), Some(last)) = (sequences.first(), sequences.last()) {
        let count = sequences.len();
        tracing::warn!(stream, count, first, last, "ignored messages that this gateway did not write");
    }
}
