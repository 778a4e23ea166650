//! Idempotency keys. Each is claimed in a ledger before its call leaves, and looked up there one at a time.

use std::{mem, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use toolgate_events::{RequestId, Timestamp, activity::Denial, now};
use toolgate_projections::activity::{ActivityQuery, Status, Visibility};

use super::{ATTEMPTS, Candidate, Stop, contended, take_turn};
use crate::log::{Ledger, Log, LogError};

const WINDOW: Duration = Duration::from_hours(24);
/// For so long after its claim, a call that Activity does not show is taken to be starting.
const STARTING: Duration = Duration::from_secs(15);

pub struct Keys {
    ledger: Ledger,
    turn: Mutex<()>,
    /// Claims that could not be freed yet, because the log was down.
    overdue: parking_lot::Mutex<Vec<Claim>>,
}

pub struct Claim {
    hash: String,
    request_id: RequestId,
}

/// An entry is the key's holder, or null once it is free again.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Holder {
    request_id: RequestId,
    time: Timestamp,
}

impl Keys {
    pub async fn open(log: &Log) -> Result<Self, LogError> {
        let ledger = log.ledger("TOOLGATE_KEYS", "toolgate.keys.", WINDOW).await?;
        Ok(Self { ledger, turn: Mutex::default(), overdue: Default::default() })
    }

    /// A continuation claims a key of its own, or it could be replayed.
    pub async fn claim(&self, call: &Candidate<'_>) -> Result<Option<Claim>, Stop> {
        let key = match (call.continues, call.idempotency_key) {
            (Some(earlier), _) => format!("continuation {earlier}"),
            (None, Some(key)) => format!("idempotency {} {key}", call.actor.member),
            (None, None) => return Ok(None),
        };
        let claim =
            Claim { hash: call.gateway.log.token_hash(&key).to_string(), request_id: call.request_id };
        let holder = Holder { request_id: call.request_id, time: now() };
        match self.swap(&claim.hash, None, Some(holder)).await {
            Ok(None) => Ok(Some(claim)),
            Ok(Some(first)) => Err(duplicate(call, first).await),
            Err(error) => {
                if !matches!(error, LogError::Unavailable(_)) {
                    self.overdue.lock().push(claim);
                }
                Err(error.into())
            }
        }
    }

    pub async fn free(&self, claim: Claim) {
        if self.swap(&claim.hash, Some(claim.request_id), None).await.is_err() {
            self.overdue.lock().push(claim);
        }
    }

    pub async fn free_overdue(&self) {
        let overdue = mem::take(&mut *self.overdue.lock());
        for claim in overdue {
            self.free(claim).await;
        }
    }

    /// Gives the key to `new` only if `expected` holds it. Returns who held it.
    async fn swap(
        &self,
        hash: &str,
        expected: Option<RequestId>,
        new: Option<Holder>,
    ) -> Result<Option<Holder>, LogError> {
        let turn = take_turn(&self.turn).await?;
        for _ in 0..ATTEMPTS {
            // The head is read first, so that whatever the look-up misses fails the append.
            let head = self.ledger.head().await?;
            let holder = self.ledger.last::<Option<Holder>>(hash).await?.flatten();
            if holder.map(|holder| holder.request_id) != expected {
                return Ok(holder);
            }
            if self.ledger.append_after(head, hash, &new).await? {
                drop(turn);
                return self.ledger.sync().await.map(|()| holder);
            }
        }
        Err(contended())
    }
}

async fn duplicate(call: &Candidate<'_>, first: Holder) -> Stop {
    let recorded = async {
        let view = call.gateway.view();
        let visibility = Visibility::of(view.members.get(&call.actor.member)?, &view, now());
        let query = ActivityQuery { request_id: Some(first.request_id), ..ActivityQuery::default() };
        let page = call.gateway.timeline.current().await.ok()?.page(&visibility, &query).await.ok()?;
        let starting = (now() < first.time + STARTING).then_some((Status::Running, None));
        page.items.into_iter().next().map(|item| (item.status, item.reason)).or(starting)
    };
    let (status, reason) = recorded.await.unwrap_or((Status::Unknown, None));
    let (status, reason) =
        (<&str>::from(status), reason.map(|reason| format!(" ({reason})")).unwrap_or_default());
    let message = format!(
        "This repeats the call {}, whose status is {status}{reason}. Nothing was sent again. \
        A different call needs a different idempotency_key.",
        first.request_id
    );
    Stop::new(Denial::DuplicateCall, "duplicate_call", message)
}
