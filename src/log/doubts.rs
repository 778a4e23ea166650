//! Calls that were given up because their `started` event was not confirmed.
//!
//! On a shared NATS that event may still arrive, over a connection that was thought dead, and after the
//! call's outcome. The call would then look open for as long as this node lives.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_events::{ActivityEvent, Event, RequestId, activity::Cause, models::ModelFinished};

use super::Log;

/// Longer than TCP keeps trying to deliver.
const KEPT: Duration = Duration::from_mins(20);

#[derive(Default)]
pub struct Doubts(Mutex<HashMap<RequestId, (Instant, Event<ActivityEvent>)>>);

impl Doubts {
    pub fn note(&self, event: &Event<ActivityEvent>) {
        if let ActivityEvent::CallFinished(call)
        | ActivityEvent::ModelFinished(ModelFinished { ending: call, .. }) = &event.data
            && call.cause == Some(Cause::LogUnavailable)
        {
            self.0.lock().entry(call.request_id).or_insert_with(|| (Instant::now(), event.clone()));
        }
    }
}

impl Log {
    pub fn has_doubts(&self) -> bool {
        let mut doubts = self.0.doubts.0.lock();
        doubts.retain(|_, (since, _)| since.elapsed() < KEPT);
        !doubts.is_empty()
    }

    /// For a call that the log shows as open: stores its outcome again, if this node gave it up.
    pub fn repeat_outcome(&self, call: RequestId) {
        let outcome = self.0.doubts.0.lock().get(&call).map(|(_, event)| event.clone());
        outcome.inspect(|event| self.emit(event));
    }
}
