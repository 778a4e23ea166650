//! Follows a signed chain through an export, and tells from what comes after a break what caused it.

use super::report::{Kind, Report};
use crate::{
    audit::line::{Line, Source},
    log::chain::{Chain, ChainError, Head, Link, PublicKey},
};

pub struct Links {
    source: Source,
    chain: Chain,
    /// Since the last link, the first line whose signature fails.
    forged: Option<u64>,
    /// Since the last link, the first foreign message. That is also how an altered event is exported.
    foreign: Option<u64>,
    /// The first authentic link that does not follow the last one.
    gap: Option<u64>,
    /// The break is reported, and nothing after it counts.
    abandoned: bool,
}

impl Links {
    pub fn new(source: Source, key: PublicKey) -> Self {
        Self { source, chain: Chain::new(key), forged: None, foreign: None, gap: None, abandoned: false }
    }

    pub fn head(&self) -> Head {
        self.chain.head()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.forged.is_some() || self.gap.is_some()
    }

    /// The line's event, if it is the next link.
    pub fn accept<'a>(&mut self, line: &'a Line, report: &mut Report) -> Option<&'a [u8]> {
        if self.abandoned {
            return None;
        }
        let sequence = line.sequence;
        let Some(payload) = line.payload() else {
            self.foreign = self.foreign.or(self.gap.is_none().then_some(sequence));
            report.note_foreign(self.source, sequence);
            return None;
        };
        match self.chain.accept(Link { sequence, subject: &line.subject(), payload }, line.signature) {
            Ok(()) if self.gap.is_some() => {
                report.note(Kind::Reordered, self.source, sequence, "it comes after one that followed it");
                self.abandoned = true;
            }
            Ok(()) => {
                self.note_insertion(report);
                self.foreign = None;
                return Some(payload);
            }
            Err(ChainError::Gap) if sequence <= self.head().sequence => {
                report.note(Kind::Inserted, self.source, sequence, "it is there twice");
            }
            Err(ChainError::Gap) => self.gap = self.gap.or(Some(sequence)),
            Err(ChainError::Foreign) => self.forged = self.forged.or(self.gap.is_none().then_some(sequence)),
        }
        None
    }

    /// Says whether the chain is whole, and ends at `head`.
    pub fn finish(&mut self, head: Head, report: &mut Report) -> bool {
        if self.abandoned {
            return false;
        }
        if self.head() == head {
            self.note_insertion(report);
            // Nothing after such a link was checked.
            if let Some(sequence) = self.gap {
                report.note(Kind::Inserted, self.source, sequence, "it lies beyond the end of this export");
            }
            return true;
        }
        let (kind, sequence) = match self.forged.or(self.foreign) {
            Some(sequence) => (Kind::Altered, sequence),
            None => (Kind::Removed, self.head().sequence + 1),
        };
        report.note(kind, self.source, sequence, "the chain breaks here, so nothing after it was checked");
        false
    }

    fn note_insertion(&mut self, report: &mut Report) {
        if let Some(sequence) = self.forged.take() {
            report.note(Kind::Inserted, self.source, sequence, "the gateway did not sign it");
        }
    }
}
