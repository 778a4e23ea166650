//! The approvals of the last day, folded from their ledger. Each entry is one approval's whole state.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use toolgate_events::{ApprovalId, Digest, now};

use super::Approval;
use crate::log::{Ledger, Log, LogError};

/// How long past its expiry an approval can still be looked up.
const REMEMBERED: Duration = Duration::from_hours(24);
const KEPT: Duration = Duration::from_hours(49);

pub struct Book {
    ledger: Ledger,
    /// `None` until the ledger has been read.
    position: Option<u64>,
    pub records: BTreeMap<ApprovalId, Record>,
    /// The sequence of each entry that holds arguments.
    waiting: BTreeMap<ApprovalId, u64>,
    to_erase: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub approval: Approval,
    /// Of all that a repeated call must have in common with the first. `None` once the agent has had its answer.
    pub fingerprint: Option<Digest>,
}

/// Only an approval's first entry has the arguments, and the next one has it erased. So no crash strands them.
type Entry = (Record, Option<String>);

impl Book {
    pub async fn open(log: &Log) -> Result<Self, LogError> {
        let ledger = log.ledger("TOOLGATE_APPROVALS", "toolgate.approvals.", KEPT).await?;
        let (records, waiting, to_erase) = Default::default();
        Ok(Self { ledger, position: None, records, waiting, to_erase })
    }

    /// Whether the ledger may hold arguments that are not known to be needed.
    pub fn is_behind(&self) -> bool {
        self.position.is_none() || !self.to_erase.is_empty()
    }

    pub async fn catch_up(&mut self) -> Result<(), LogError> {
        let mut position = self.position.unwrap_or(0);
        while let Some((record, arguments)) = self.ledger.advance::<Entry>(&mut position).await? {
            self.fold(position, record, arguments.is_some());
        }
        self.position = Some(position);
        Ok(())
    }

    /// False if someone else has appended since the book caught up.
    pub async fn append(&mut self, record: Record, arguments: Option<&str>) -> Result<bool, LogError> {
        let (head, key) = (self.position.unwrap_or(0), record.approval.id.to_string());
        // If the append is left in doubt, the ledger is read again without waiting for a request.
        let stored = self.ledger.append_after(head, &key, &(&record, arguments)).await;
        if !stored.inspect_err(|_| self.position = None)? {
            return Ok(false);
        }
        self.fold(head + 1, record, arguments.is_some());
        self.ledger.sync().await?;
        // The entry stands whatever happens here, and erasing is tried again every second.
        drop(self.erase_released().await);
        Ok(true)
    }

    pub async fn arguments(&self, id: ApprovalId) -> Result<Option<String>, LogError> {
        let Some(sequence) = self.waiting.get(&id) else { return Ok(None) };
        Ok(self.ledger.next::<Entry>(&id.to_string(), sequence - 1).await?.and_then(|(_, entry)| entry.1))
    }

    pub async fn erase_released(&mut self) -> Result<(), LogError> {
        while let Some(&sequence) = self.to_erase.last() {
            self.ledger.erase(sequence).await?;
            self.to_erase.pop();
        }
        Ok(())
    }

    pub fn forget_old(&mut self) {
        let horizon = now() - REMEMBERED;
        self.records
            .retain(|id, record| record.approval.expires_at > horizon || self.waiting.contains_key(id));
    }

    fn fold(&mut self, sequence: u64, record: Record, has_arguments: bool) {
        let id = record.approval.id;
        if has_arguments {
            self.waiting.insert(id, sequence);
        } else {
            self.to_erase.extend(self.waiting.remove(&id));
        }
        self.records.insert(id, record);
        self.position = Some(sequence);
    }
}
