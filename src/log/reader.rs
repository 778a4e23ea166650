//! Follows the sessions or the activity stream, in batches of authentic events.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout};
use toolgate_events::{Event, Payload, Recorded, Stream};

use super::{
    LogError,
    disk::Disk,
    keys::Keys,
    nats::{Cursor, PATIENCE, Page, RETRY, Start, Stored, report_foreign},
    store::Store,
    trail::Trail,
};

/// The least time between two batches at the head of a stream, so that under load they are few and large.
const LINGER: Duration = Duration::from_millis(25);

/// With this many of our own events waiting, NATS is spared sending them back.
const BUSY: usize = 64;
/// After this long without another, NATS is asked again, since a stranger may have added a message.
const LULL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Batch<P> {
    pub events: Vec<Recorded<P>>,
    /// The last sequence seen, foreign and expired messages included. It lies before the place where reading
    /// began only if the stream is shorter than that, as after a restore.
    pub position: u64,
    pub caught_up: bool,
}

pub struct Reader<P> {
    cursor: Cursor,
    trail: Option<Arc<Trail>>,
    /// Whether the last page came from the trail.
    is_on_trail: bool,
    keys: Arc<Keys>,
    disk: Disk,
    /// Read and not yet returned, so that a cancelled or halted `next` loses nothing.
    page: Option<Page>,
    /// The position and `caught_up` of the last batch.
    reported: Option<(u64, bool)>,
    not_before: Instant,
    payload: PhantomData<P>,
}

impl<P: Payload> Reader<P> {
    pub(super) fn new(store: &Store, keys: Arc<Keys>, start: Start, trail: Option<Arc<Trail>>) -> Self {
        Self {
            cursor: Cursor::new(store.reads.clone(), P::STREAM.name(), start),
            trail,
            is_on_trail: false,
            keys,
            disk: store.disk.clone(),
            page: None,
            reported: None,
            not_before: Instant::now(),
            payload: PhantomData,
        }
    }

    /// For reading up to the head: like `next`, but gives up in an outage.
    pub async fn next_patiently(&mut self) -> Result<Batch<P>, LogError> {
        timeout(3 * PATIENCE, self.next()).await.map_err(|_| LogError::unavailable("NATS does not answer"))?
    }

    /// Waits for news, through any outage, and can be cancelled. The first batch comes even if it is empty.
    /// An authentic event that cannot be read fails this call and every later one.
    pub async fn next(&mut self) -> Result<Batch<P>, LogError> {
        let page = match self.page.take() {
            Some(page) => page,
            None => self.fetch().await,
        };
        let page = self.page.insert(page);
        // Activity is projected into a database, whose checkpoint must not outlast the log in a power failure.
        if P::STREAM == Stream::Activity {
            self.disk.sync(P::STREAM, page.position).await?;
        }
        let batch = decode(page, |message| self.is_on_trail || self.keys.is_authentic(message))?;
        if batch.position == page.position {
            self.page = None;
        }
        self.reported = Some((batch.position, batch.caught_up));
        if batch.caught_up && !batch.events.is_empty() {
            self.not_before = Instant::now() + LINGER;
        }
        Ok(batch)
    }

    async fn fetch(&mut self) -> Page {
        if self.not_before > Instant::now() {
            sleep_until(self.not_before).await;
        }
        if let (Some(trail), Some((position, _))) = (&self.trail, self.reported) {
            let (least, patience) = if self.is_on_trail { (1, LULL) } else { (BUSY, Duration::ZERO) };
            if let Some(page) = trail.after(position, least, patience).await {
                self.cursor.skip_to(page.position);
                self.is_on_trail = true;
                return page;
            }
        }
        self.is_on_trail = false;
        news(&mut self.cursor, self.reported).await
    }
}

async fn news(cursor: &mut Cursor, reported: Option<(u64, bool)>) -> Page {
    loop {
        match cursor.next().await {
            Ok(page) if reported == Some((page.position, page.caught_up)) => {}
            Ok(page) => return page,
            Err(error) => {
                tracing::debug!("reading waits: {error}");
                sleep(RETRY).await;
            }
        }
    }
}

/// The page's events up to the first unreadable one, which stays in the page.
fn decode<P: Payload>(page: &mut Page, is_ours: impl Fn(&Stored) -> bool) -> Result<Batch<P>, LogError> {
    let events = Vec::with_capacity(page.messages.len());
    let mut batch = Batch { events, position: page.position, caught_up: page.caught_up };
    let mut foreign = Vec::new();
    for message in &page.messages {
        let sequence = message.sequence;
        match is_ours(message).then(|| Event::decode(&message.payload)) {
            None => foreign.push(sequence),
            Some(Ok(event)) => batch.events.push(Recorded { sequence, event }),
            Some(Err(error)) if batch.events.is_empty() => {
                return Err(LogError::Halted(format!("event {sequence} of {}: {error}", P::STREAM.name())));
            }
            Some(Err(_)) => {
                (batch.position, batch.caught_up) = (sequence - 1, false);
                break;
            }
        }
    }
    report_foreign(P::STREAM.name(), &foreign);
    page.messages.retain(|message| message.sequence > batch.position);
    Ok(batch)
}
