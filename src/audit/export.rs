//! Writes the log as JSON Lines: a manifest, every control event, then each seal followed by its events.

use std::mem;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::{Stream as Chunks, stream::try_unfold};
use serde_json::json;
use toolgate_events::{Stream, now};

pub use super::line::Period;
use super::line::{self, Manifest, Source};
use crate::log::{
    Log, LogError, SEALS, Scan,
    chain::{Chain, SIGNATURE_HEADER},
    seals::{Extent, PerStream, Range, Seal},
};

const CHUNK_BYTES: usize = 256 << 10;

/// Seals up to the head, then yields whole lines as they are asked for. A period leaves out the session and
/// activity events of the seals that lie outside it.
pub async fn export(
    log: Log,
    period: Period,
) -> Result<impl Chunks<Item = Result<Bytes, LogError>> + use<>, LogError> {
    let extent = log.seal().await?;
    let manifest = json!(Manifest { time: now(), period, extent }).to_string().into_bytes();
    let mut out = Vec::new();
    let signature = log.sign(line::manifest_link(&manifest));
    line::write(&mut out, Source::Export, 0, &[("signature", &signature)], Some(&manifest));
    let (control, seals) = (log.scan(Stream::Control.name(), 0), log.scan(SEALS, 0));
    let exporter =
        Exporter { log, period, extent, control, seals, events: PerStream::default(), range: None, out };
    Ok(try_unfold(exporter, async |mut exporter| {
        while exporter.out.len() < CHUNK_BYTES && exporter.advance().await? {}
        Ok((!exporter.out.is_empty()).then(|| (mem::take(&mut exporter.out).into(), exporter)))
    }))
}

struct Exporter {
    log: Log,
    period: Period,
    extent: Extent,
    control: Scan,
    seals: Scan,
    /// Each with the sequence that it has been read through.
    events: PerStream<Option<(Scan, u64)>>,
    /// The range whose events are being written.
    range: Option<Range>,
    out: Vec<u8>,
}

impl Exporter {
    /// False at the end.
    async fn advance(&mut self) -> Result<bool, LogError> {
        if let Some(range) = self.range {
            return self.write_event(range).await.map(|()| true);
        }
        let (source, message) = match self.control.next_through(self.extent.control.sequence).await? {
            Some(message) => (Source::Control, message),
            None => match self.seals.next_through(self.extent.head.sequence).await? {
                Some(message) => (Source::Seals, message),
                None => return Ok(false),
            },
        };
        let (key, link) = (self.log.public_key(), message.link());
        let Some(signature) = message
            .header(SIGNATURE_HEADER)
            .filter(|&header| Chain::ending_with(key, link, Some(header)).is_some())
        else {
            line::write(&mut self.out, source, message.sequence, &[], None);
            return Ok(true);
        };
        let mut fingerprints = None;
        if source == Source::Seals
            && let Ok(Seal { range: Some(range), .. }) = serde_json::from_slice(&message.payload)
            && self.period.touches(&range)
        {
            fingerprints = self.log.fingerprints(&range).await?.map(|bytes| STANDARD.encode(bytes));
            self.range = Some(range);
            self.events[range.stream].take_if(|(_, position)| *position + 1 != range.first);
        }
        let mut proofs = vec![("signature", signature)];
        proofs.extend(fingerprints.as_deref().map(|fingerprints| ("fingerprints", fingerprints)));
        line::write(&mut self.out, source, message.sequence, &proofs, Some(&message.payload));
        Ok(true)
    }

    async fn write_event(&mut self, range: Range) -> Result<(), LogError> {
        let begin = || (self.log.scan(range.stream.stream().name(), range.first - 1), 0);
        let (scan, position) = self.events[range.stream].get_or_insert_with(begin);
        match scan.next_through(range.last).await? {
            Some(message) => {
                let event = self.log.is_authentic(&message).then_some(&*message.payload);
                line::write(&mut self.out, range.stream.into(), message.sequence, &[], event);
            }
            None => (*position, self.range) = (range.last, None),
        }
        Ok(())
    }
}
