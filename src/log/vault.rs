//! Secrets, personal data and free text: encrypted, immutable, and erasable, on a subject each.

use std::sync::Arc;

use dashmap::DashMap;
use serde::{Serialize, de::DeserializeOwned};
use toolgate_events::SecretId;

use super::{
    LogError,
    keys::Keys,
    master_key::ROOT_SUBJECT,
    nats::{BEHIND, Cursor, Outgoing, RETRY, Start, Stored, report_foreign},
    store::{Store, VAULT, VAULT_PREFIX},
};

const MISSES: usize = 10;

#[derive(Clone)]
pub struct Vault {
    store: Store,
    keys: Arc<Keys>,
    /// Each value as JSON. An erased one stays as `None`, so that a stranger's copy cannot bring it back.
    values: Arc<DashMap<SecretId, Option<Vec<u8>>>>,
}

impl Vault {
    pub(super) async fn load(store: Store, keys: Arc<Keys>) -> Result<Self, LogError> {
        let mut cursor = Cursor::new(store.reads.clone(), VAULT, Start::After(0));
        let vault = Self { store, keys, values: Arc::default() };
        loop {
            let page = cursor.next_patiently().await?;
            let values = page.messages.iter().filter(|message| message.subject.as_str() != ROOT_SUBJECT);
            let foreign = values.filter(|message| vault.remember(message).is_none());
            report_foreign(VAULT, &foreign.map(|message| message.sequence).collect::<Vec<_>>());
            if page.caught_up {
                return Ok(vault);
            }
        }
    }

    /// Stores a value durably, under a new id.
    pub async fn put<T: Serialize>(&self, value: &T) -> Result<SecretId, LogError> {
        let id = SecretId::generate();
        let json = serde_json::to_vec(value).map_err(|_| invalid(id))?;
        let subject = subject(id);
        let sealed = self.keys.vault.encrypt(&subject, &json);
        self.store.nats.append(Outgoing::new(subject, sealed)).await?;
        self.store.disk.sync_vault().await?;
        self.values.insert(id, Some(json));
        Ok(id)
    }

    /// `None` once the value is erased.
    pub async fn get<T: DeserializeOwned>(&self, id: SecretId) -> Result<Option<T>, LogError> {
        let (mut after, mut misses) = (0, 0);
        loop {
            if let Some(value) = self.values.get(&id) {
                return value.as_deref().map(serde_json::from_slice).transpose().map_err(|_| invalid(id));
            }
            let Some(message) = self.store.nats.next_message(VAULT, &subject(id), after).await? else {
                // A deposed leader has not heard of a new value. An erased one is known from the control stream.
                misses += 1;
                match misses {
                    _ if !self.store.nats.is_cluster => return Ok(None),
                    MISSES.. => return Err(LogError::unavailable(BEHIND)),
                    _ => tokio::time::sleep(RETRY).await,
                }
                continue;
            };
            self.remember(&message);
            after = message.sequence;
        }
    }

    /// Overwrites the value on the disk, along with any copy on its subject. It may be gone already.
    pub async fn erase(&self, id: SecretId) -> Result<(), LogError> {
        self.forget(id);
        let mut after = 0;
        while let Some(message) = self.store.nats.next_message(VAULT, &subject(id), after).await? {
            self.store.nats.erase_message(VAULT, message.sequence).await?;
            after = message.sequence;
        }
        self.store.disk.sync_vault().await
    }

    /// Stops answering with the value, and says whether there was one to erase.
    pub(super) fn forget(&self, id: SecretId) -> bool {
        self.values.insert(id, None).flatten().is_some()
    }

    /// `None` if the message is not ours.
    fn remember(&self, message: &Stored) -> Option<()> {
        let id = message.subject.strip_prefix(VAULT_PREFIX)?.parse().ok()?;
        let json = self.keys.vault.decrypt(&message.subject, &message.payload)?;
        self.values.entry(id).or_insert(Some(json));
        Some(())
    }
}

fn subject(id: SecretId) -> String {
    format!("{VAULT_PREFIX}{id}")
}

/// Leaves out serde's message, which can quote the value.
fn invalid(id: SecretId) -> LogError {
    LogError::Invalid(format!("the vault entry {id} does not have the expected shape"))
}
