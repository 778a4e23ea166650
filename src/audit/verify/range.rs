//! Compares the lines under one seal with its fingerprints, and names the first that differs.

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use toolgate_events::{Digest, Timestamp};

use super::report::{Kind, Report};
use crate::{
    audit::line::{Line, Source},
    log::seals::{FOREIGN, Fingerprint, RANGE_LIMIT, Range, fingerprint},
};

type Entry = (u64, Fingerprint);

pub struct RangeCheck {
    range: Range,
    /// Events up to this time may have expired.
    horizon: Timestamp,
    /// `None` if the export lacks them.
    sealed: Option<Vec<Fingerprint>>,
    found: Vec<Entry>,
    /// The last sequence that matched.
    matched: u64,
}

impl RangeCheck {
    pub fn begin(range: Range, seal: &Line, horizon: Timestamp, report: &mut Report) -> Self {
        let bytes = seal.fingerprints.and_then(|text| STANDARD.decode(text).ok());
        let bytes = bytes.filter(|bytes| Digest::of(bytes) == range.fingerprints);
        let sealed = bytes.map(|bytes| bytes.as_chunks().0.to_vec());
        if sealed.is_none() && (seal.fingerprints.is_some() || horizon < range.latest) {
            let kind = if seal.fingerprints.is_some() { Kind::Altered } else { Kind::Removed };
            report.note(kind, Source::Seals, seal.sequence, "its list of fingerprints");
        }
        Self { range, horizon, sealed, found: Vec::new(), matched: 0 }
    }

    pub fn covers(&self, line: &Line) -> bool {
        self.is_for(line) && (self.range.first..=self.range.last).contains(&line.sequence)
    }

    pub fn is_for(&self, line: &Line) -> bool {
        line.stream == self.range.stream.into()
    }

    /// The line's event, if it is the one that was sealed at its sequence.
    pub fn accept<'a>(&mut self, line: &'a Line) -> Option<&'a [u8]> {
        let place = line.sequence.checked_sub(self.range.first).and_then(|place| usize::try_from(place).ok());
        let sealed = place.and_then(|place| self.sealed.as_ref()?.get(place).copied());
        let found = line.payload().map_or(FOREIGN, fingerprint);
        // An operator may delete a foreign message, so only its seal counts. More lines would change no verdict.
        if (found, sealed) != (FOREIGN, Some(FOREIGN)) && self.found.len() < 2 * RANGE_LIMIT {
            self.found.push((line.sequence, found));
        }
        let event = line.payload().filter(|_| sealed == Some(found) && self.matched < line.sequence)?;
        self.matched = line.sequence;
        Some(event)
    }

    pub fn finish(self, report: &mut Report) {
        let Self {
            range: Range { stream, first, last, earliest, latest, .. }, horizon, sealed, found, ..
        } = self;
        let Some(sealed) = sealed else {
            if found.is_empty() && latest <= horizon {
                report.expired += last - first + 1;
            } else {
                report.note(Kind::Unverifiable, stream, first, format_args!("up to {last}: no fingerprints"));
            }
            return;
        };
        let (foreign, mut expected): (Vec<Entry>, Vec<Entry>) =
            (first..).zip(sealed).partition(|(_, fingerprint)| *fingerprint == FOREIGN);
        foreign.into_iter().for_each(|(sequence, _)| report.note_foreign(stream, sequence));

        // Events expire from the front, and at any place only once the whole range is due.
        let whole = expected.len();
        if earliest <= horizon {
            let present: HashSet<u64> = found.iter().map(|(sequence, _)| *sequence).collect();
            let front = present.iter().min().copied().unwrap_or(u64::MAX);
            let due = |sequence: u64| latest <= horizon || (sequence < front && !present.is_empty());
            expected.retain(|(sequence, _)| present.contains(sequence) || !due(*sequence));
        }
        let expired = whole - expected.len();
        report.expired += expired as u64;
        if let Some((kind, sequence)) = first_difference(&expected, &found) {
            report.note(
                kind,
                stream,
                sequence,
                format_args!("the first difference in events {first} to {last}"),
            );
        } else if expired > 0 && !found.is_empty() {
            let detail =
                format_args!("up to {last}: partly expired; the {} that are left match", found.len());
            report.note(Kind::Unverifiable, stream, first, detail);
        }
    }
}

fn first_difference(expected: &[Entry], found: &[Entry]) -> Option<(Kind, u64)> {
    let same = expected.iter().zip(found).take_while(|(expected, found)| expected == found).count();
    let (expected, found) = (&expected[same..], &found[same..]);
    let later = |entries: &[Entry], entry: &Entry| entries[1..].iter().any(|other| other.1 == entry.1);
    Some(match (expected.first(), found.first()) {
        (None, None) => return None,
        (Some(wanted), None) => (Kind::Removed, wanted.0),
        (None, Some(got)) => (Kind::Inserted, got.0),
        (Some(wanted), Some(got)) => match (later(found, wanted), later(expected, got)) {
            (true, true) => (Kind::Reordered, wanted.0),
            (true, false) => (Kind::Inserted, got.0),
            (false, true) => (Kind::Removed, wanted.0),
            (false, false) => (Kind::Altered, wanted.0),
        },
    })
}
