//! Keeps the Activity database in step with the log, and answers from it once it is.

mod abandoned;
mod shared;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{FutureExt, future::OptionFuture};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::sleep,
};
use toolgate_events::{
    ActivityEvent, Event, RequestId, Stream,
    activity::{CallFinished, Cause, Outcome},
    now,
};
use toolgate_projections::activity::{ActivityStore, SQLITE_FILE, StoreError};

use crate::{
    gateway::Work,
    log::{Log, Start},
};

/// How long a query waits for the database to reach the head of the log.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// After a batch of this many events, the next is left to grow: a call costs least with both events in one.
const BUSY: usize = 128;
const GATHERING: Duration = Duration::from_millis(100);

pub struct Timeline {
    log: Log,
    store: ActivityStore,
    state: watch::Sender<State>,
    /// A query waits, so gathering ends.
    wanted: Notify,
    /// Asks the follower to empty the database, and to say when it has.
    resets: mpsc::Sender<oneshot::Sender<()>>,
}

type Resets = mpsc::Receiver<oneshot::Sender<()>>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    /// Still reading what was logged before this start.
    CatchingUp,
    Following {
        position: u64,
    },
    /// The database or an event cannot be handled. Nothing is skipped, and the program's log says why.
    Stalled,
}

#[derive(Debug, thiserror::Error)]
pub enum TimelineError {
    #[error(
        "Activity has not caught up with the log yet; try again shortly, and if it lasts see the gateway's log"
    )]
    Behind,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Timeline {
    /// With a `database_url`, it does not wait for the database.
    pub async fn open(
        log: Log,
        database_url: Option<&SecretString>,
        data_dir: &Path,
        work: &Work,
    ) -> anyhow::Result<Arc<Self>> {
        let path = data_dir.join(SQLITE_FILE);
        let store = match database_url {
            Some(url) => ActivityStore::postgres(url.expose_secret(), log.identity(), log.restored())?,
            None => (ActivityStore::open_sqlite(&path, log.identity(), log.restored()).await)
                .with_context(|| format!("cannot open {}", path.display()))?,
        };
        let head_at_start = log.patiently(|| async { anyhow::Ok(log.head(Stream::Activity).await?) }).await?;
        // Now, before new calls make the log longer. A shared database is asked once it answers.
        if !store.is_shared() {
            log.patiently(|| resume(&log, &store)).await?;
        }
        let (resets, asked) = mpsc::channel(1);
        let timeline = Arc::new(Self {
            log,
            store,
            state: watch::Sender::new(State::CatchingUp),
            wanted: Notify::new(),
            resets,
        });
        work.in_background(timeline.clone().keep_following(head_at_start, asked));
        work.in_background(timeline.clone().keep_pruning());
        if timeline.log.fleet().is_shared() {
            work.in_background(timeline.clone().keep_closing_for_dead_nodes());
            work.in_background(timeline.clone().keep_closing_own());
        }
        Ok(timeline)
    }

    pub fn state(&self) -> State {
        *self.state.borrow()
    }

    /// The database, once it shows every call that was answered before now.
    pub async fn current(&self) -> Result<&ActivityStore, TimelineError> {
        let caught_up = async {
            self.reach(0).await;
            // While the log is down no call can start, so the rows that we have are the best answer.
            if let Ok(head) = self.log.head(Stream::Activity).await {
                self.reach(head).await;
            }
            &self.store
        };
        tokio::time::timeout(CATCH_UP_TIMEOUT, caught_up).await.map_err(|_| TimelineError::Behind)
    }

    /// Empties the database, and returns once it has been filled again up to the sequence `head`.
    pub async fn rebuild(&self, head: u64) -> Result<(), TimelineError> {
        let (done, emptied) = oneshot::channel();
        self.resets.send(done).await.map_err(|_| TimelineError::Behind)?;
        emptied.await.map_err(|_| TimelineError::Behind)?;
        let mut states = self.state.subscribe();
        tokio::select! {
            () = self.reach(head) => Ok(()),
            _ = states.wait_for(|state| *state == State::Stalled) => Err(TimelineError::Behind),
        }
    }

    /// The database, once it shows the event at `sequence`.
    pub async fn at(&self, sequence: u64) -> Result<&ActivityStore, TimelineError> {
        let reached = tokio::time::timeout(CATCH_UP_TIMEOUT, self.reach(sequence)).await;
        reached.map(|()| &self.store).map_err(|_| TimelineError::Behind)
    }

    /// The database, however far it has come.
    pub fn store(&self) -> &ActivityStore {
        &self.store
    }

    pub async fn close(&self) {
        self.store.close().await;
    }

    async fn reach(&self, sequence: u64) {
        if self.has_other_writers() {
            return self.reach_in_database(sequence).await;
        }
        let reached = |state: &State| matches!(state, State::Following { position } if *position >= sequence);
        if !reached(&self.state()) {
            self.wanted.notify_one();
        }
        self.state.subscribe().wait_for(reached).await.expect("the sender is in self");
        if self.store.is_shared() {
            self.reach_in_database(sequence).await;
        }
    }

    async fn keep_following(self: Arc<Self>, head_at_start: u64, mut resets: Resets) {
        // Among several nodes, an open call may be a live one's.
        let mut unsettled = (!self.log.fleet().is_shared()).then_some(head_at_start);
        loop {
            let ended = if self.has_other_writers() {
                self.share_database(&mut resets).await
            } else {
                self.follow_until_emptied(&mut unsettled, &mut resets).await
            };
            let Err(error) = ended else { continue };
            if self.state.send_replace(State::Stalled) != State::Stalled {
                tracing::error!("Activity is stalled, and keeps trying: {error:#}");
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// `unsettled` is where the last run's events end, until the calls that it left open are closed.
    async fn follow(&self, unsettled: &mut Option<u64>, resets: &mut Resets) -> anyhow::Result<()> {
        self.store.prepare().await?;
        let mut after = resume(&self.log, &self.store).await?;
        let mut reader = self.log.read::<ActivityEvent>(Start::After(after));
        let mut read_ahead = None;
        loop {
            let batch = tokio::select! {
                biased;
                Some(done) = resets.recv() => {
                    self.state.send_replace(State::CatchingUp);
                    self.store.reset().await?;
                    (reader, read_ahead, after) = (self.log.read(Start::After(0)), None, 0);
                    // The asker may have stopped waiting.
                    done.send(()).ok();
                    continue;
                }
                batch = async { if let Some(batch) = read_ahead.take() { batch } else { reader.next().await } } => batch?,
            };
            // The next page is read while the database writes this one. Cancelling that would cost its consumer.
            let reading = OptionFuture::from((!batch.caught_up).then(|| reader.next()));
            let writing = self.store.apply(after, &batch.events, batch.position);
            ((), read_ahead) = tokio::try_join!(writing, reading.map(Ok))?;
            after = batch.position;
            match *unsettled {
                Some(end) if batch.position < end => continue,
                Some(end) => self.close_abandoned(end).await?,
                None => {}
            }
            *unsettled = None;
            self.state.send_replace(State::Following { position: batch.position });
            // Queries on other nodes could not cut the wait short.
            if batch.caught_up && batch.events.len() >= BUSY && !self.store.is_shared() {
                tokio::time::timeout(GATHERING, self.wanted.notified()).await.ok();
            }
        }
    }

    async fn close_abandoned(&self, up_to: u64) -> Result<(), StoreError> {
        self.store.running(up_to).await?.into_iter().for_each(|call| self.abandon(call));
        Ok(())
    }

    fn abandon(&self, request_id: RequestId) {
        let (outcome, cause) = (Outcome::Unknown, Some(Cause::Abandoned));
        self.log.emit(&Event::new(None, CallFinished { request_id, outcome, cause, duration_ms: None }));
    }

    async fn keep_pruning(self: Arc<Self>) {
        let control = self.log.control();
        let mut changes = control.changes();
        // Until then a shared database may have no tables.
        self.state
            .subscribe()
            .wait_for(|state| *state != State::CatchingUp)
            .await
            .expect("the sender is in self");
        loop {
            let days = control.view().retention_days;
            let kept = chrono::Duration::days(days.into());
            if (!self.has_other_writers() || self.log.fleet().is_on_duty())
                && let Err(error) = self.store.prune(now() - kept).await
            {
                tracing::warn!(%error, "expired Activity rows were not removed");
            }
            let retention_changed = changes.wait_for(|_| control.view().retention_days != days);
            drop(tokio::time::timeout(PRUNE_INTERVAL, retention_changed).await);
        }
    }
}

/// The checkpoint, once it is known to lie within the log.
async fn resume(log: &Log, store: &ActivityStore) -> anyhow::Result<u64> {
    // In this order, since another node may move both on in between.
    let checkpoint = store.checkpoint().await?;
    if checkpoint <= log.head_against(Stream::Activity, checkpoint).await? {
        return Ok(checkpoint);
    }
    tracing::warn!("the Activity database is ahead of the log, and is rebuilt from it");
    store.reset().await?;
    Ok(0)
}
