//! The event log in NATS JetStream: the only source of truth.

pub mod backup;
pub mod chain;
mod cipher;
mod claims;
mod control;
mod control_reader;
mod disk;
mod doubts;
mod error;
mod fleet;
mod folder;
mod history;
mod keys;
mod ledger;
mod master_key;
mod milestones;
mod mirrors;
mod nats;
mod open;
mod originals;
mod past;
mod reader;
pub mod rotation;
pub mod seals;
mod store;
#[cfg(test)]
mod tests;
mod trail;
mod vault;
mod visit;
mod writer;

use std::{fs::File, path::PathBuf, sync::Arc};

pub use cipher::random;
pub use claims::{Claims, Holder};
pub use control::Control;
pub use control_reader::ControlReader;
pub use error::LogError;
pub use fleet::{Fleet, Inbox};
pub use folder::write_private;
pub use ledger::Ledger;
pub use master_key::MASTER_KEY_VARIABLE;
pub(crate) use milestones::Milestones;
pub use mirrors::MirrorSettings;
pub(crate) use nats::Scan;
pub use nats::{NatsSettings, Start};
pub use past::Past;
pub use reader::{Batch, Reader};
use secrecy::SecretString;
pub use store::SEALS;
use tokio::time::{sleep, timeout};
use toolgate_events::{ActivityEvent, Digest, Event, NodeId, Payload, SessionEvent, Stream, Timestamp};
pub use vault::Vault;

use self::{
    error::Fault,
    keys::Keys,
    nats::{Outgoing, PATIENCE, RETRY},
    open::Tasks,
    seals::Seals,
    store::Store,
    writer::{BACKLOG, Writer},
};

#[derive(Default)]
pub struct LogSettings {
    pub data_dir: PathBuf,
    /// A shared NATS, with any credentials in the URL. Without it the gateway runs a private server.
    pub nats_url: Option<SecretString>,
    pub nats: NatsSettings,
    /// 32 bytes in base64. Without it the key is kept in the data folder.
    pub master_key: Option<SecretString>,
    pub mirrors: MirrorSettings,
}

/// A cheap handle to the open log.
#[derive(Clone)]
pub struct Log(Arc<Parts>);

struct Parts {
    store: Store,
    keys: Arc<Keys>,
    restored: Option<Timestamp>,
    control: Control,
    fleet: Fleet,
    doubts: doubts::Doubts,
    vault: Vault,
    sessions: Arc<Writer>,
    activity: Arc<Writer>,
    seals: Arc<Seals>,
    fault: Fault,
    /// What uses NATS, and stops before it.
    workers: Tasks,
    server: Tasks,
    folder_lock: File,
}

impl Log {
    /// Opens the log, or begins one, and replays its control stream.
    pub async fn open(settings: LogSettings) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(open::open(settings).await?)))
    }

    pub fn control(&self) -> &Control {
        &self.0.control
    }

    pub fn fleet(&self) -> &Fleet {
        &self.0.fleet
    }

    /// This process, among the gateways on the log.
    pub fn node(&self) -> NodeId {
        self.0.fleet.node()
    }

    /// For a step of the start, which on a cluster is tried again while NATS has no leader for it.
    pub async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        step: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        open::patiently(&self.0.store.nats, step).await
    }

    pub fn vault(&self) -> &Vault {
        &self.0.vault
    }

    /// Keyed, so that a reader of the log cannot test guesses against it.
    pub fn token_hash(&self, token: &str) -> Digest {
        self.0.keys.token_hash(token)
    }

    /// Encrypts state that a client keeps for us. Any gateway on this log can take it back, under the same subject.
    pub fn entrust(&self, subject: &str, state: &[u8]) -> Vec<u8> {
        self.0.keys.entrusted.encrypt(subject, state)
    }

    pub fn take_back(&self, subject: &str, entrusted: &[u8]) -> Option<Vec<u8>> {
        self.0.keys.entrusted.decrypt(subject, entrusted)
    }

    /// Tells this log from any other.
    pub fn identity(&self) -> Digest {
        Digest::of(self.0.keys.public().0)
    }

    /// When this log was last made from a backup. A checkpoint that was taken under another value is void.
    pub fn restored(&self) -> Option<Timestamp> {
        self.0.restored
    }

    /// Whether calls may pass. It does no I/O.
    pub fn health(&self) -> Result<(), LogError> {
        let health = self.0.control.check().and_then(|()| self.0.activity.check());
        health.map_err(|error| self.0.store.disk.explain(error))
    }

    /// Refuses all calls from now on, and has the program exit.
    pub fn fail(&self, error: LogError) {
        self.0.fault.raise(error);
    }

    /// Resolves on a fault after which the program must exit.
    pub async fn failed(&self) -> LogError {
        self.0.fault.raised().await
    }

    /// Returns once the event would survive a power failure.
    pub async fn append_durably(&self, event: &Event<ActivityEvent>) -> Result<(), LogError> {
        self.0.control.check()?;
        self.0.activity.append(self.message(event)).await
    }

    /// Returns once NATS has acknowledged the event.
    pub async fn append(&self, event: &Event<SessionEvent>) -> Result<(), LogError> {
        self.0.control.check()?;
        self.0.sessions.append(self.message(event)).await
    }

    /// Queues the event, in order, until it is stored. After a broken connection it may be stored twice.
    pub fn emit(&self, event: &Event<ActivityEvent>) {
        if self.0.fleet.is_shared() {
            self.0.doubts.note(event);
        }
        // Refusals keep coming during an outage, and must leave room for the outcomes of calls in flight.
        let limit = if matches!(
            event.data,
            ActivityEvent::CallDenied(_) | ActivityEvent::ReadDenied(_) | ActivityEvent::ModelDenied(_)
        ) {
            BACKLOG
        } else {
            2 * BACKLOG
        };
        self.0.activity.emit(self.message(event), limit);
    }

    /// The stream's last sequence, once everything that this process has emitted to it is stored.
    pub async fn head(&self, stream: Stream) -> Result<u64, LogError> {
        if stream == Stream::Activity {
            self.0.activity.flush().await?;
        }
        self.0.store.nats.last_sequence(stream.name()).await
    }

    /// Like `head`, for a caller that discards a checkpoint beyond it. A deposed leader can answer with an old
    /// head, so on a cluster one that lies before `checkpoint` is confirmed first.
    pub async fn head_against(&self, stream: Stream, checkpoint: u64) -> Result<u64, LogError> {
        let (head, nats) = (self.head(stream).await?, &self.0.store.nats);
        if head < checkpoint && nats.is_cluster {
            return nats.confirmed_last_sequence(stream.name()).await;
        }
        Ok(head)
    }

    /// Reads sessions or activity.
    pub fn read<P: Payload>(&self, start: Start) -> Reader<P> {
        const { assert!(!matches!(P::STREAM, Stream::Control), "control events are read through `Control`") };
        // With a shared NATS, other gateways' events lie between ours.
        let is_ours = P::STREAM == Stream::Activity && self.0.store.disk.is_ours();
        Reader::new(&self.0.store, self.0.keys.clone(), start, is_ours.then(|| self.0.activity.trail()))
    }

    /// Stores and seals the emitted events, syncs, stops the private server and unlocks the data folder.
    pub async fn close(&self) {
        let Parts { store, activity, workers, server, folder_lock, .. } = &*self.0;
        let flush = async {
            while activity.flush().await.is_err() {
                sleep(RETRY).await;
            }
        };
        if timeout(2 * PATIENCE, flush).await.is_err() {
            tracing::error!(events = activity.backlog(), "the event log closes with events not stored");
        } else if self.health().is_err() || !matches!(timeout(PATIENCE, self.seal()).await, Ok(Ok(_))) {
            tracing::warn!("the last events will be sealed after the next start");
        }
        workers.stop().await;
        self.0.fleet.leave().await;
        tokio::join!(store.nats.close(), store.reads.close(), self.0.fleet.close());
        server.stop().await;
        // A failed sync is reported where it happens.
        drop(store.disk.sync_everything().await);
        drop(folder_lock.unlock());
    }

    fn message<P: Payload>(&self, event: &Event<P>) -> Outgoing {
        self.0.keys.authenticate(event.subject(), event.encode())
    }
}
