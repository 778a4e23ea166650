//! Drafts ranges and appends their seals. Each append is conditional, so the chain cannot fork.

use serde_json::json;
use tokio::task::coop::consume_budget;
use toolgate_events::now;

use super::{
    Extent, PerStream, RANGE_LIMIT, RIVALLED, Range, SEAL_SUBJECT, Seal, Sealed, Sources, draft::Draft,
};
use crate::log::{
    LogError,
    chain::{Chain, Head, Link, SIGNATURE_HEADER},
    nats::{BEHIND, Outgoing, RETRY, Scan},
    store::{FINGERPRINTS, FINGERPRINTS_PREFIX, SEALS},
};

pub struct Sealer {
    pub extent: Extent,
    chain: Chain,
    drafts: PerStream<Draft>,
}

impl Sealer {
    /// Goes on from the last authentic seal, which says how far all of them reach.
    pub async fn resume(sources: &Sources) -> Result<Self, LogError> {
        let (nats, key) = (&sources.store.nats, sources.keys.public());
        for before in (0..nats.last_sequence(SEALS).await?).rev() {
            let Some(message) = nats.next_message(SEALS, ">", before).await? else {
                if nats.is_cluster {
                    return Err(LogError::unavailable(BEHIND));
                }
                continue;
            };
            let Some(chain) = Chain::ending_with(key, message.link(), message.header(SIGNATURE_HEADER))
            else {
                continue;
            };
            let Seal { control, reach, .. } = serde_json::from_slice(&message.payload)
                .map_err(|error| LogError::Halted(format!("seal {}: {error}", message.sequence)))?;
            drop(tokio::time::timeout(RETRY * 10, sources.control.reach(control.sequence)).await);
            if control.sequence > sources.control.view().revision {
                tracing::error!(sealed = control.sequence, "the control stream ends before its last seal");
            }
            let drafts =
                PerStream { sessions: Draft::after(reach.sessions), activity: Draft::after(reach.activity) };
            return Ok(Self { extent: Extent { head: chain.head(), control, reach }, chain, drafts });
        }
        let extent = Extent { head: Head::EMPTY, control: Head::EMPTY, reach: PerStream::default() };
        Ok(Self { extent, chain: Chain::new(key), drafts: PerStream::default() })
    }

    /// Drafts what this process has written, and whatever lies between.
    pub async fn draft_written(&mut self, sources: &Sources, stream: Sealed) -> Result<(), LogError> {
        let written = sources.written[stream].take();
        let last = written.back().map_or(0, |(sequence, _)| *sequence);
        for (sequence, event) in written {
            match sequence.saturating_sub(self.drafts[stream].position) {
                0 => {}
                1 => self.draft(sources, stream, sequence, Some(&event)).await?,
                // Reading takes a new consumer, so other nodes' events wait until a range is full or due.
                _ if last - self.drafts[stream].position < RANGE_LIMIT as u64 => break,
                _ => return self.draft_stored(sources, stream, last).await,
            }
        }
        Ok(())
    }

    pub async fn seal_all(&mut self, sources: &Sources) -> Result<(), LogError> {
        for stream in Sealed::ALL {
            let head = sources.store.nats.last_sequence(stream.stream().name()).await?;
            self.draft_written(sources, stream).await?;
            self.draft_stored(sources, stream, head).await?;
            if !self.drafts[stream].is_empty() {
                self.seal(sources, stream).await?;
            }
        }
        if sources.control.head().await != self.extent.control {
            self.append(sources, None).await?;
        }
        Ok(())
    }

    async fn draft_stored(&mut self, sources: &Sources, stream: Sealed, last: u64) -> Result<(), LogError> {
        let mut scan = Scan::new(&sources.store.reads, stream.stream().name(), self.drafts[stream].position);
        while let Some(message) = scan.next_through(last).await? {
            let event = sources.keys.is_authentic(&message).then_some(&*message.payload);
            self.draft(sources, stream, message.sequence, event).await?;
        }
        Ok(())
    }

    async fn draft(
        &mut self,
        sources: &Sources,
        stream: Sealed,
        sequence: u64,
        event: Option<&[u8]>,
    ) -> Result<(), LogError> {
        if !self.drafts[stream].takes(sequence) {
            self.seal(sources, stream).await?;
        }
        self.drafts[stream].add(sequence, event);
        // Calls share this thread.
        consume_budget().await;
        Ok(())
    }

    /// The events and their fingerprints reach the disk first: a seal that outlived them would read as tampering.
    async fn seal(&mut self, sources: &Sources, stream: Sealed) -> Result<(), LogError> {
        let (store, draft) = (&sources.store, &mut self.drafts[stream]);
        store.disk.sync(stream.stream(), draft.position).await?;
        let message = Outgoing::new(format!("{FINGERPRINTS_PREFIX}range"), draft.fingerprints().to_vec());
        let stored_at = store.nats.append(message).await?;
        store.disk.sync_other(FINGERPRINTS).await?;
        let range = draft.finish(stream, stored_at);
        self.extent.reach[stream] = range.last;
        self.append(sources, Some(range)).await
    }

    async fn append(&mut self, sources: &Sources, range: Option<Range>) -> Result<(), LogError> {
        let (store, control) = (&sources.store, sources.control.head().await);
        let payload = json!(Seal { time: now(), control, reach: self.extent.reach, range }).to_string();
        // After a stranger's message, or a rival's seal that the next attempt will go on from.
        let position = store.nats.last_sequence(SEALS).await?;
        let rivalled = position != self.extent.head.sequence
            && Box::pin(Self::resume(sources)).await?.extent.head != self.extent.head;
        let link = Link { sequence: position + 1, subject: SEAL_SUBJECT, payload: payload.as_bytes() };
        let signature = self.chain.sign(&sources.keys.signing, link);
        self.chain.accept(link, Some(&signature)).map_err(LogError::unavailable)?;
        let mut message = Outgoing::new(SEAL_SUBJECT.into(), payload.into());
        message.headers.insert(SIGNATURE_HEADER, signature);
        if rivalled || !store.nats.append_after(position, message).await? {
            return Err(LogError::unavailable(RIVALLED));
        }
        (self.extent.head, self.extent.control) = (self.chain.head(), control);
        store.disk.sync_other(SEALS).await
    }
}
