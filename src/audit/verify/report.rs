//! What a verification found.

use std::fmt;

use serde::Serialize;

use crate::audit::line::{Manifest, Source};

/// So that memory stays flat however much is wrong.
const MOST_LISTED: usize = 100;

#[derive(Debug, Serialize)]
pub struct Report {
    /// No fault was found.
    pub intact: bool,
    /// When the export was made, its period, and how far the seals reach.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// Events that are just as the gateway wrote them.
    pub verified: u64,
    /// Decisions that were made again.
    pub replayed: u64,
    /// Messages that the retention has removed.
    pub expired: u64,
    /// In the order of the export.
    pub faults: Findings,
    pub unverifiable: Findings,
    pub foreign: Findings,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub count: u64,
    /// The first hundred.
    pub items: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub stream: Source,
    /// The line's number, if the stream is `export`.
    pub sequence: u64,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Altered,
    Removed,
    Inserted,
    Reordered,
    Unreadable,
    /// The rules that a call cites do not give the decision that was recorded.
    Misjudged,
    /// A call was decided on rules that had long been replaced.
    Superseded,
    Unverifiable,
    Foreign,
}

impl Report {
    pub(super) fn new(manifest: Manifest) -> Self {
        let (faults, unverifiable, foreign) = Default::default();
        Self { intact: true, manifest, verified: 0, replayed: 0, expired: 0, faults, unverifiable, foreign }
    }

    pub(super) fn note(
        &mut self,
        kind: Kind,
        stream: impl Into<Source>,
        sequence: u64,
        detail: impl ToString,
    ) {
        let findings = match kind {
            Kind::Unverifiable => &mut self.unverifiable,
            Kind::Foreign => &mut self.foreign,
            _ => {
                self.intact = false;
                &mut self.faults
            }
        };
        findings.count += 1;
        if findings.items.len() < MOST_LISTED {
            findings.items.push(Finding {
                kind,
                stream: stream.into(),
                sequence,
                detail: detail.to_string(),
            });
        }
    }

    pub(super) fn note_foreign(&mut self, stream: impl Into<Source>, sequence: u64) {
        self.note(Kind::Foreign, stream, sequence, "the gateway did not write this message, and ignores it");
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream {
            Source::Export => write!(formatter, "line {}, ", self.sequence)?,
            Source::Seals => write!(formatter, "seal {}, ", self.sequence)?,
            stream => write!(formatter, "{stream} event {}, ", self.sequence)?,
        }
        self.kind.serialize(&mut *formatter)?;
        write!(formatter, ": {}", self.detail)
    }
}
