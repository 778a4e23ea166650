//! Idempotency keys. Each is claimed before its call leaves, and only one node can win it.

use std::{mem, time::Duration};

use toolgate_events::{RequestId, activity::Denial, now};
use toolgate_projections::activity::{ActivityQuery, Status, Visibility};

use super::{Candidate, Stop};
use crate::log::{Claims, Holder, Log, LogError};

const WINDOW: Duration = Duration::from_hours(24);
/// For so long after its claim, a call that Activity does not show is taken to be starting.
const STARTING: Duration = Duration::from_secs(15);

pub struct Keys {
    claims: Claims,
    /// Claims that could not be freed yet, because the log was down.
    overdue: parking_lot::Mutex<Vec<Claim>>,
}

pub struct Claim {
    hash: String,
    request_id: RequestId,
}

impl Keys {
    pub async fn open(log: &Log) -> Result<Self, LogError> {
        let claims = log.claims("TOOLGATE_KEYS", "toolgate.keys.", WINDOW).await?;
        Ok(Self { claims, overdue: Default::default() })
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
        match self.claims.claim(&claim.hash, claim.request_id.0).await {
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
        if self.claims.free(&claim.hash, claim.request_id.0).await.is_err() {
            self.overdue.lock().push(claim);
        }
    }

    pub async fn free_overdue(&self) {
        let overdue = mem::take(&mut *self.overdue.lock());
        for claim in overdue {
            self.free(claim).await;
        }
    }
}

async fn duplicate(call: &Candidate<'_>, first: Holder) -> Stop {
    let recorded = async {
        let view = call.gateway.view();
        let visibility = Visibility::of(view.members.get(&call.actor.member)?, &view, now());
        let query = ActivityQuery { request_id: Some(RequestId(first.id)), ..ActivityQuery::default() };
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
        first.id
    );
    Stop::new(Denial::DuplicateCall, "duplicate_call", message)
}
