//! The one writer of a stream, which sends whatever has queued up as a batch, in order, and has it synced.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::yield_now,
    time::{sleep, timeout},
};
use toolgate_events::Stream;

use super::{
    LogError,
    disk::Disk,
    nats::{Nats, Outgoing, PATIENCE, RETRY, Receipts},
    trail::Trail,
};

/// With this many events not yet stored, appends are refused.
pub const BACKLOG: usize = 50_000;
const BATCH: usize = 1024;
/// How long an event that nobody waits for may wait for one to travel with.
const LINGER: Duration = Duration::from_millis(2);
/// With this many batches waiting for the disk, no more are sent.
const UNSYNCED: usize = 256;
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Writer {
    followers: Mutex<Vec<Weak<Trail>>>,
    nats: Nats,
    queue: Mutex<VecDeque<Entry>>,
    /// Wakes the task for the first entry in the queue.
    filled: Notify,
    /// Ends the lingering.
    awaited: Notify,
    backlog: AtomicUsize,
    dropped: AtomicUsize,
    /// The last batch failed, and NATS has not answered since.
    stalled: AtomicBool,
}

type Waiter = oneshot::Sender<Result<(), LogError>>;

/// An append has both parts. An emitted event has no waiter, and a flush no message.
struct Entry {
    message: Option<Outgoing>,
    waiter: Option<Waiter>,
}

impl Writer {
    /// The writer, and the task that does its work. Appends are synced to `disk`.
    pub async fn new(
        nats: Nats,
        disk: Disk,
        stream: Stream,
    ) -> anyhow::Result<(Arc<Self>, impl Future<Output = ()>)> {
        let receipts = Receipts::open(&nats).await?;
        let writer = Arc::new(Self {
            followers: Mutex::default(),
            nats,
            queue: Mutex::default(),
            filled: Notify::new(),
            awaited: Notify::new(),
            backlog: AtomicUsize::new(0),
            dropped: AtomicUsize::new(0),
            stalled: AtomicBool::new(false),
        });
        let (to_sync, unsynced) = mpsc::channel(UNSYNCED);
        let storing = Task { writer: writer.clone(), stream, receipts }.run(to_sync);
        Ok((writer, join(keep_syncing(disk, stream, unsynced), storing).map(drop)))
    }

    pub fn check(&self) -> Result<(), LogError> {
        self.nats.check()?;
        if self.stalled.load(Relaxed) {
            return Err(LogError::unavailable("NATS is not storing events"));
        }
        Ok(())
    }

    pub async fn append(&self, message: Outgoing) -> Result<(), LogError> {
        self.nats.check_size(&message)?;
        if self.backlog.load(Relaxed) >= BACKLOG {
            return Err(LogError::unavailable("too many events are waiting to be stored"));
        }
        self.wait_for(Some(message)).await
    }

    /// Waits until everything emitted so far is stored.
    pub async fn flush(&self) -> Result<(), LogError> {
        if self.backlog.load(Relaxed) == 0 { Ok(()) } else { self.wait_for(None).await }
    }

    /// Queues the message until it is stored, unless `limit` others are waiting already.
    pub fn emit(&self, message: Outgoing, limit: usize) {
        if self.backlog.load(Relaxed) < limit && self.nats.check_size(&message).is_ok() {
            return self.push(Entry { message: Some(message), waiter: None });
        }
        let dropped = self.dropped.fetch_add(1, Relaxed) + 1;
        if dropped.is_power_of_two() {
            tracing::error!(dropped, "events are being dropped, because the event log cannot take them");
        }
    }

    /// What is stored from now on.
    pub fn trail(&self) -> Arc<Trail> {
        let trail = Arc::default();
        self.followers.lock().push(Arc::downgrade(&trail));
        trail
    }

    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    async fn wait_for(&self, message: Option<Outgoing>) -> Result<(), LogError> {
        self.check()?;
        let (waiter, result) = oneshot::channel();
        self.push(Entry { message, waiter: Some(waiter) });
        self.awaited.notify_one();
        match timeout(DEADLINE, result).await {
            Ok(Ok(result)) => result,
            _ => Err(LogError::uncertain("it was not stored in time")),
        }
    }

    fn push(&self, entry: Entry) {
        self.backlog.fetch_add(1, Relaxed);
        let mut queue = self.queue.lock();
        queue.push_back(entry);
        if queue.len() == 1 {
            drop(queue);
            self.filled.notify_one();
        }
    }

    /// Moves the next entries into `batch`.
    async fn take(&self, batch: &mut Vec<Entry>) {
        while self.queue.lock().is_empty() {
            self.filled.notified().await;
        }
        let linger = async {
            while self.can_wait() {
                self.awaited.notified().await;
            }
        };
        drop(timeout(LINGER, linger).await);
        // A batch costs as much as several calls, so those that are ready to run may join it first.
        yield_now().await;
        let mut queue = self.queue.lock();
        let count = queue.len().min(BATCH);
        batch.extend(queue.drain(..count));
    }

    fn can_wait(&self) -> bool {
        let queue = self.queue.lock();
        queue.len() < BATCH && queue.iter().all(|entry| entry.waiter.is_none())
    }

    /// Refuses every queued append, so that its caller learns at once that nothing was stored.
    fn refuse_queued(&self) {
        let mut refused = Vec::new();
        self.queue
            .lock()
            .retain_mut(|entry| entry.waiter.take().map(|waiter| refused.push(waiter)).is_none());
        self.backlog.fetch_sub(refused.len(), Relaxed);
        answer(refused, &Err(LogError::unavailable("NATS is not storing events")));
    }
}

struct Task {
    writer: Arc<Writer>,
    stream: Stream,
    receipts: Receipts,
}

/// The highest sequence that NATS acknowledged in a batch, and those who wait for it to reach the disk.
struct Unsynced {
    last: u64,
    waiters: Vec<Waiter>,
}

impl Task {
    async fn run(mut self, to_sync: mpsc::Sender<Unsynced>) {
        let writer = self.writer.clone();
        let mut batch = Vec::new();
        loop {
            writer.take(&mut batch).await;
            let mut results = vec![None; batch.len()];
            let ended = writer.nats.within(PATIENCE, self.send(&mut batch, &mut results)).await;
            let (unsynced, failure) = self.settle(&mut batch, results, ended);
            if !unsynced.waiters.is_empty() {
                to_sync.send(unsynced).await.expect("syncing ends only with this task");
            }
            if let Some(error) = failure {
                tracing::warn!(stream = self.stream.name(), "{error}");
                self.receipts.forget();
                self.recover().await;
            }
        }
    }

    /// Publishes the batch, and notes each answer at its entry's place in `results`.
    async fn send(&mut self, batch: &mut [Entry], results: &mut [Outcome]) -> Result<(), LogError> {
        let mut open = 0;
        for (place, entry) in batch.iter_mut().enumerate() {
            let Some(Outgoing { subject, headers, payload }) = &mut entry.message else { continue };
            // Only an emitted event is ever sent again.
            let headers = if entry.waiter.is_some() { mem::take(headers) } else { headers.clone() };
            let (client, reply) = (&self.writer.nats.client, self.receipts.subject(place));
            let sent =
                client.publish_with_reply_and_headers(subject.clone(), reply, headers, payload.clone());
            sent.await.map_err(LogError::uncertain)?;
            open += 1;
        }
        while open > 0 {
            let (place, receipt) = self.receipts.next().await?;
            if let Some(result @ None) = results.get_mut(place) {
                *result = Some(receipt);
                open -= 1;
            }
        }
        Ok(())
    }

    /// Tells the waiters whose events failed, and puts the emitted events that were not stored back at the front of the queue.
    fn settle(
        &self,
        batch: &mut Vec<Entry>,
        results: Vec<Outcome>,
        ended: Result<(), LogError>,
    ) -> (Unsynced, Option<LogError>) {
        let count = batch.len();
        let (mut last, mut stored, mut again, mut failure) = (0, Vec::new(), Vec::new(), None);
        let mut written = Vec::with_capacity(count);
        for (entry, result) in batch.drain(..).zip(results) {
            let result = match entry.message {
                Some(_) => result.unwrap_or_else(|| ended.clone().map(|()| 0)),
                None => failure.clone().map_or(Ok(0), Err),
            };
            match result {
                Ok(sequence) => {
                    last = sequence.max(last);
                    stored.extend(entry.waiter);
                    written.extend(entry.message.map(|message| (sequence, message.payload)));
                }
                Err(error) => {
                    // Before anyone hears of the failure, so that their next append is refused at once.
                    self.writer.stalled.store(true, Relaxed);
                    match entry.waiter {
                        Some(waiter) => answer([waiter], &Err(error.clone())),
                        None => again.push(entry),
                    }
                    failure = Some(error);
                }
            }
        }
        self.writer.backlog.fetch_sub(count - again.len(), Relaxed);
        self.writer
            .followers
            .lock()
            .retain(|trail| trail.upgrade().map(|trail| trail.extend(&written)).is_some());
        for entry in again.into_iter().rev() {
            self.writer.queue.lock().push_front(entry);
        }
        (Unsynced { last, waiters: stored }, failure)
    }

    /// Waits until the stream answers again. Sending sooner would only pile up duplicates.
    async fn recover(&self) {
        loop {
            self.writer.refuse_queued();
            sleep(RETRY).await;
            if self.writer.nats.last_sequence(self.stream.name()).await.is_ok() {
                return self.writer.stalled.store(false, Relaxed);
            }
        }
    }
}

/// Batches go on to NATS during a sync, and the next sync serves them all.
async fn keep_syncing(disk: Disk, stream: Stream, mut unsynced: mpsc::Receiver<Unsynced>) {
    let mut batches = Vec::new();
    while unsynced.recv_many(&mut batches, UNSYNCED).await > 0 {
        let synced = disk.sync(stream, batches.iter().fold(0, |last, batch| batch.last.max(last))).await;
        answer(batches.drain(..).flat_map(|batch| batch.waiters), &synced);
    }
}

/// What NATS answered for one entry, if it did.
type Outcome = Option<Result<u64, LogError>>;

fn answer(waiters: impl IntoIterator<Item = Waiter>, result: &Result<(), LogError>) {
    for waiter in waiters {
        // A caller may have stopped waiting.
        drop(waiter.send(result.clone()));
    }
}
