//! The recent calls that a change of the rules would have denied.

use std::collections::{BTreeSet, VecDeque};

use chrono::TimeDelta;
use serde::Serialize;
use toolgate_events::{
    ActivityEvent, Actor, RequestId, ServerName, Stream, Timestamp, activity::Denial, now,
};
use toolgate_projections::ControlView;
use utoipa::ToSchema;

use super::decision::Decision;
use crate::{
    log::{Log, LogError, Start},
    rules::trial::Trial,
};

const MOST_LISTED: usize = 100;
/// An event that was stored twice is told by its id, and a retry follows within the writer's backlog.
const MOST_REMEMBERED: usize = 100_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct WouldDeny {
    pub days: u16,
    /// The one server that the change concerns, if there is one. Only its calls are counted.
    pub server: Option<ServerName>,
    /// The calls that passed in those days.
    pub passed: u64,
    /// Those of them that the present rules allow, and the changed rules do not.
    pub denied: u64,
    /// Those that a new condition applies to. They are not tried, since the log holds no arguments.
    pub untried: u64,
    /// The refusals in those days that came from a rule which the change removes.
    pub lifted: u64,
    /// The last hundred that would be denied, newest first.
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
    server: Option<ServerName>,
) -> Result<WouldDeny, LogError> {
    let mut found =
        WouldDeny { days, server, passed: 0, denied: 0, untried: 0, lifted: 0, items: VecDeque::new() };
    if days == 0 {
        return Ok(found);
    }
    let (since, head) = (now() - TimeDelta::days(days.into()), log.head(Stream::Activity).await?);
    let mut reader = log.read::<ActivityEvent>(Start::Since(since));
    let (mut seen, mut trial) = (BTreeSet::new(), Trial::new(before, after));
    loop {
        let batch = reader.next_patiently().await?;
        for event in batch.events.iter().map(|recorded| &recorded.event).filter(|event| since <= event.time) {
            if !seen.insert(event.id) {
                continue;
            }
            if seen.len() > MOST_REMEMBERED {
                seen.pop_first();
            }
            let stopped = trial.denial(event);
            let (Some(decision), Some(actor)) = (Decision::of(event).filter(Decision::passed), event.actor)
            else {
                continue;
            };
            if found.server.is_some() && found.server.as_ref() != decision.server() {
                continue;
            }
            found.passed += 1;
            let denial = match decision.under(after) {
                Ok(()) => stopped,
                Err(Denial::UnknownAction) => once_listed(after, &event.data),
                Err(reason) => Some(reason),
            };
            if let Some(reason) = denial
                && decision.under(before).is_ok()
            {
                let (request_id, action) = (decision.request_id, decision.action());
                found.denied += 1;
                found.items.push_front(DeniedCall { request_id, time: event.time, actor, action, reason });
                found.items.truncate(MOST_LISTED);
            }
        }
        if batch.caught_up || batch.position >= head {
            return Ok(WouldDeny { untried: trial.untried, lifted: trial.lifted, ..found });
        }
    }
}

/// A server with a new URL or credential has no listing yet. It is taken to list what it did.
fn once_listed(view: &ControlView, event: &ActivityEvent) -> Option<Denial> {
    if let ActivityEvent::CallStarted(call) = event
        && let Some(server) = view.servers.get(&call.server)
    {
        return (!server.config.allow.includes(&call.tool)).then_some(Denial::ActionNotAllowed);
    }
    Some(Denial::UnknownAction)
}
