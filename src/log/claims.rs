//! Claims: of all the nodes that ask for a key, one gets it, until it is freed or expires.
//!
//! A claimant appends, and then reads the key's entries from the first up to its own. Any server that has that
//! entry has all before it, so a deposed leader can delay the answer but cannot change it.

use std::{collections::HashSet, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use toolgate_events::{NodeId, Timestamp, now};
use uuid::Uuid;

use super::{
    Ledger, Log, LogError,
    nats::{PATIENCE, RETRY},
};

pub struct Claims {
    ledger: Ledger,
    node: NodeId,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub id: Uuid,
    pub node: NodeId,
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Claim(Holder),
    Free(Uuid),
}

/// One key's entries, as far as they have been read.
#[derive(Default)]
struct Contest {
    position: u64,
    holder: Option<Holder>,
    /// Each id has one try, so that neither a copy nor a claim that arrives after its freeing counts.
    spent: HashSet<Uuid>,
}

impl Log {
    /// Creates the stream if it is missing. A claim lasts for `kept`.
    pub async fn claims(
        &self,
        stream: &'static str,
        prefix: &'static str,
        kept: Duration,
    ) -> Result<Claims, LogError> {
        Ok(Claims { ledger: self.ledger(stream, prefix, kept).await?, node: self.node() })
    }
}

impl Claims {
    /// `None` if `id`, which must be new, has won the key, durably; otherwise whoever holds it. The key is one
    /// token of a NATS subject, and is stored in the clear. After any error but `Unavailable`, free it.
    pub async fn claim(&self, key: &str, id: Uuid) -> Result<Option<Holder>, LogError> {
        let mut contest = Contest::default();
        while self.read_next(key, &mut contest).await? {}
        if contest.holder.is_some() {
            return Ok(contest.holder);
        }
        let own = self.ledger.append(key, &Entry::Claim(Holder { id, node: self.node, time: now() })).await?;
        let deadline = Instant::now() + PATIENCE;
        while contest.position < own {
            if !matches!(self.read_next(key, &mut contest).await, Ok(true)) {
                if Instant::now() > deadline {
                    return Err(LogError::uncertain("NATS does not show a claim that it has stored"));
                }
                sleep(RETRY).await;
            }
        }
        self.ledger.sync().await?;
        let holder = contest.holder.ok_or_else(|| LogError::uncertain("the claim was freed at once"))?;
        Ok(Some(holder).filter(|holder| holder.id != id))
    }

    /// Does nothing unless `id` holds the key. Any node may do it, as for a holder that has died.
    pub async fn free(&self, key: &str, id: Uuid) -> Result<(), LogError> {
        self.ledger.append(key, &Entry::Free(id)).await?;
        self.ledger.sync().await
    }

    /// False if no further entry is known.
    async fn read_next(&self, key: &str, contest: &mut Contest) -> Result<bool, LogError> {
        let Some((sequence, entry)) = self.ledger.next(key, contest.position).await? else {
            return Ok(false);
        };
        contest.position = sequence;
        match entry {
            Entry::Claim(holder) if contest.spent.insert(holder.id) => {
                _ = contest.holder.get_or_insert(holder)
            }
            Entry::Claim(_) => {}
            Entry::Free(id) => {
                contest.spent.insert(id);
                contest.holder.take_if(|holder| holder.id == id);
            }
        }
        Ok(true)
    }
}
