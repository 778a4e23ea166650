//! The recent calls that a change of the rules would have denied.

use std::collections::{BTreeSet, VecDeque};

use chrono::TimeDelta;
use serde::Serialize;
use toolgate_events::{ActivityEvent, Actor, RequestId, Stream, Timestamp, activity::Denial, now};
use toolgate_projections::ControlView;
use utoipa::ToSchema;

use super::decision::Decision;
use crate::log::{Log, LogError, Start};

const MOST_LISTED: usize = 100;
/// An event that was stored twice is told by its id, and a retry follows within the writer's backlog.
const MOST_REMEMBERED: usize = 100_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct WouldDeny {
    pub days: u16,
    /// The calls that passed in those days.
    pub passed: u64,
    /// Those of them that the present rules allow, and the changed rules do not.
    pub denied: u64,
    /// The last hundred of those, newest first.
    #[schema(value_type = Vec<DeniedCall>)]
    pub items: VecDeque<DeniedCall>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DeniedCall {
    pub request_id: RequestId,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    #[serde(flatten)]
    pub actor: Actor,
    pub action: String,
    pub reason: Denial,
}

pub async fn would_deny(
    log: &Log,
    (before, after): (&ControlView, &ControlView),
    days: u16,
) -> Result<WouldDeny, LogError> {
    let mut found = WouldDeny { days, passed: 0, denied: 0, items: VecDeque::new() };
    if days == 0 {
        return Ok(found);
    }
    let (since, head) = (now() - TimeDelta::days(days.into()), log.head(Stream::Activity).await?);
    let mut reader = log.read::<ActivityEvent>(Start::Since(since));
    let mut seen = BTreeSet::new();
    loop {
        let batch = reader.next_patiently().await?;
        for event in batch.events.iter().map(|recorded| &recorded.event).filter(|event| since <= event.time) {
            let (Some(decision), Some(actor)) = (Decision::of(event), event.actor) else { continue };
            if !decision.passed() || !seen.insert(event.id) {
                continue;
            }
            if seen.len() > MOST_REMEMBERED {
                seen.pop_first();
            }
            found.passed += 1;
            if let Err(reason) = decision.under(after)
                && decision.under(before).is_ok()
            {
                let (request_id, action) = (decision.request_id, decision.action());
                found.denied += 1;
                found.items.push_front(DeniedCall { request_id, time: event.time, actor, action, reason });
                found.items.truncate(MOST_LISTED);
            }
        }
        if batch.caught_up || batch.position >= head {
            return Ok(found);
        }
    }
}
