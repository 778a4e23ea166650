//! The log's messages as they are stored, and what vouches for them: all that an export needs.

use bytes::Bytes;

use super::{
    Log, LogError,
    chain::{Chain, Link, PublicKey},
    nats::{Scan, Stored},
    seals::{Extent, Range},
    store::FINGERPRINTS,
};

impl Log {
    /// Checks the signatures of control events, seals and exports.
    pub fn public_key(&self) -> PublicKey {
        self.0.keys.public()
    }

    /// Seals every event so far.
    pub async fn seal(&self) -> Result<Extent, LogError> {
        self.0.activity.flush().await?;
        self.0.seals.seal().await
    }

    pub(crate) fn scan(&self, stream: &'static str, after: u64) -> Scan {
        Scan::new(&self.0.store.reads, stream, after)
    }

    /// Whether a session or activity message is ours.
    pub(crate) fn is_authentic(&self, message: &Stored) -> bool {
        self.0.keys.is_authentic(message)
    }

    /// `None` once they have expired.
    pub(crate) async fn fingerprints(&self, range: &Range) -> Result<Option<Bytes>, LogError> {
        let message = self.0.store.reads.next_message(FINGERPRINTS, ">", range.fingerprints_at - 1).await?;
        Ok(message.filter(|message| message.sequence == range.fingerprints_at).map(|message| message.payload))
    }

    /// Signs a statement that belongs to no stream, as a chain of one link.
    pub(crate) fn sign(&self, link: Link) -> String {
        Chain::new(self.public_key()).sign(&self.0.keys.signing, link)
    }
}
