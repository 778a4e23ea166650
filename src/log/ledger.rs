//! Short-lived, encrypted entries outside the event streams, appended so that only one gateway can win.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Log, LogError,
    keys::Keys,
    nats::{BEHIND, Outgoing, Stored, report_foreign},
    store::Store,
};

pub struct Ledger {
    store: Store,
    keys: Arc<Keys>,
    stream: &'static str,
    prefix: &'static str,
}

impl Log {
    /// Creates the stream if it is missing, and reads none of it.
    pub async fn ledger(
        &self,
        stream: &'static str,
        prefix: &'static str,
        kept: Duration,
    ) -> Result<Ledger, LogError> {
        let store = self.0.store.clone();
        let create = || async {
            if store.nats.is_cluster || store.nats.stream(stream).await?.is_none() {
                let limits = json!({"max_age": kept.as_nanos() as u64, "deny_purge": true});
                store.nats.ensure_stream(stream, prefix, limits).await?;
                store.disk.sync_everything().await?;
            }
            anyhow::Ok(())
        };
        let created = self.patiently(create).await;
        created.map_err(|error| error.downcast().unwrap_or_else(LogError::unavailable))?;
        Ok(Ledger { store, keys: self.0.keys.clone(), stream, prefix })
    }
}

impl Ledger {
    /// The first entry of ours after `position`, which it advances. Once this is `None`, an append after
    /// `position` succeeds only if no entry was missed, whichever server answered. The last entry must never be erased.
    pub async fn advance<T: DeserializeOwned>(&self, position: &mut u64) -> Result<Option<T>, LogError> {
        let nats = &self.store.nats;
        loop {
            let state = nats.state(self.stream).await?;
            if state.last_seq <= *position {
                return Ok(None);
            }
            match nats.next_message(self.stream, ">", *position).await? {
                Some(message) => {
                    let entry = self.open(&message)?;
                    *position = message.sequence;
                    if entry.is_some() {
                        return Ok(entry);
                    }
                }
                None if nats.is_cluster && state.messages > 0 => return Err(LogError::unavailable(BEHIND)),
                None => *position = state.last_seq,
            }
        }
    }

    /// The first entry of ours after a sequence, with its own. The key `>` stands for any.
    /// On a cluster an entry that is found is the right one, but `None` may be old news.
    pub async fn next<T: DeserializeOwned>(
        &self,
        key: &str,
        mut after: u64,
    ) -> Result<Option<(u64, T)>, LogError> {
        while let Some(message) = self.store.nats.next_message(self.stream, &self.subject(key), after).await?
        {
            after = message.sequence;
            if let Some(entry) = self.open(&message)? {
                return Ok(Some((after, entry)));
            }
        }
        Ok(None)
    }

    /// Appends only if the whole stream ends at `head`, and says whether it did. Then [`Self::sync`].
    pub async fn append_after(&self, head: u64, key: &str, entry: &impl Serialize) -> Result<bool, LogError> {
        let subject = self.subject(key);
        let sealed =
            self.keys.vault.encrypt(&place(&subject, head + 1), crate::json::raw(entry).get().as_bytes());
        self.store.nats.append_after(head, Outgoing::new(subject, sealed)).await
    }

    /// Appends whatever has come before, and returns the sequence. A stranger can store a copy of this entry.
    pub async fn append(&self, key: &str, entry: &impl Serialize) -> Result<u64, LogError> {
        let subject = self.subject(key);
        let sealed = self.keys.vault.encrypt(&subject, crate::json::raw(entry).get().as_bytes());
        self.store.nats.append(Outgoing::new(subject, sealed)).await
    }

    /// Overwrites an entry on the disk.
    pub async fn erase(&self, sequence: u64) -> Result<(), LogError> {
        self.store.nats.erase_message(self.stream, sequence).await?;
        self.store.disk.sync_messages(self.stream).await
    }

    pub async fn sync(&self) -> Result<(), LogError> {
        self.store.disk.sync_other(self.stream).await
    }

    fn subject(&self, key: &str) -> String {
        [self.prefix, key].concat()
    }

    /// `None` if the message is not ours.
    fn open<T: DeserializeOwned>(&self, message: &Stored) -> Result<Option<T>, LogError> {
        let sequence = message.sequence;
        let decrypt = |binding: &str| self.keys.vault.decrypt(binding, &message.payload);
        let Some(json) = decrypt(&place(&message.subject, sequence)).or_else(|| decrypt(&message.subject))
        else {
            report_foreign(self.stream, &[sequence]);
            return Ok(None);
        };
        let unreadable = |_| LogError::Halted(format!("entry {sequence} of {} is unreadable", self.stream));
        serde_json::from_slice(&json).map(Some).map_err(unreadable)
    }
}

/// A conditional entry is bound to its sequence too, so that a copy counts for nothing.
fn place(subject: &str, sequence: u64) -> String {
    format!("{subject} {sequence}")
}
