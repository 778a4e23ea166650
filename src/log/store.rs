//! The streams that make up a log, and the connections and disk through which they are reached.

use std::time::Duration;

use serde_json::json;
use toolgate_events::{Stream, control::DEFAULT_RETENTION_DAYS};

use super::{LogError, disk::Disk, nats::Nats};

pub const VAULT: &str = "TOOLGATE_VAULT";
pub const VAULT_PREFIX: &str = "toolgate.vault.";
pub const SEALS: &str = "TOOLGATE_SEALS";
const SEALS_PREFIX: &str = "toolgate.seals.";
pub const FINGERPRINTS: &str = "TOOLGATE_FINGERPRINTS";
pub const FINGERPRINTS_PREFIX: &str = "toolgate.fingerprints.";
/// The roster, which says who is running now.
pub const NODES: &str = "TOOLGATE_NODES";
/// It exists while a restore is unfinished.
pub const RESTORING: &str = "TOOLGATE_RESTORING";

#[derive(Clone)]
pub struct Store {
    pub nats: Nats,
    /// Cursors have their own connection, so that a long read does not delay an acknowledgement.
    pub reads: Nats,
    pub disk: Disk,
}

impl Store {
    pub async fn is_empty(&self) -> Result<bool, LogError> {
        for name in Stream::ALL.map(Stream::name).into_iter().chain([VAULT, SEALS]) {
            if self.nats.stream(name).await?.is_some_and(|stream| stream.state.last_seq > 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn check_not_restoring(&self) -> anyhow::Result<()> {
        let marker = self.nats.stream(RESTORING).await?;
        anyhow::ensure!(marker.is_none(), "a restore has not finished here: run `toolgate restore` again");
        Ok(())
    }

    pub async fn create_streams(&self) -> Result<(), LogError> {
        self.nats.ensure_stream(VAULT, VAULT_PREFIX, json!({"deny_purge": true})).await?;
        let permanent = || json!({"deny_delete": true, "deny_purge": true});
        let expiring = || json!({"max_age": max_age(DEFAULT_RETENTION_DAYS)});
        self.nats.ensure_stream(SEALS, SEALS_PREFIX, permanent()).await?;
        self.nats.ensure_stream(FINGERPRINTS, FINGERPRINTS_PREFIX, expiring()).await?;
        for stream in Stream::ALL {
            let limits = match stream {
                Stream::Control => permanent(),
                Stream::Sessions | Stream::Activity => expiring(),
            };
            self.nats.ensure_stream(stream.name(), stream.subject_prefix(), limits).await?;
        }
        self.disk.sync_everything().await
    }

    pub async fn retain(&self, days: u32) -> Result<(), LogError> {
        for name in [Stream::Sessions.name(), Stream::Activity.name(), FINGERPRINTS] {
            if self.nats.set_max_age(name, max_age(days)).await? {
                self.disk.sync_metadata(name).await?;
            }
        }
        Ok(())
    }
}

/// In nanoseconds. NATS counts no further than 292 years, and zero means for ever.
pub fn max_age(days: u32) -> i64 {
    Duration::from_hours(24 * u64::from(days)).as_nanos().try_into().unwrap_or(0)
}
