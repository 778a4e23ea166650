//! No request without a record: `started` is stored, the request leaves once, and its outcome follows.

use std::{pin::Pin, sync::Arc};

use serde::Serialize;
use tokio::time::Instant;
use toolgate_events::{
    ActivityEvent, Event, RequestId, Timestamp,
    activity::{CallFinished, Cause, Outcome},
    now,
};
use toolgate_projections::ControlView;

use super::{Refusal, Reply, continuation::Binding};
use crate::{
    catalog::LinkError,
    gateway::Gateway,
    log::LogError,
    telemetry::Watch,
    upstream::{UpstreamError, UpstreamResult},
};

pub type Sent = Result<Result<UpstreamResult, UpstreamError>, LinkError>;

/// The rules and the time that a request is decided on. Refuses one that the log could not record.
pub fn begin(gateway: &Gateway) -> Result<(Arc<ControlView>, Timestamp), Refusal> {
    gateway.log.health().inspect_err(|_| gateway.telemetry.unrecorded()).map_err(Refusal::not_sent)?;
    Ok((gateway.view(), now()))
}

/// `started` bears the time of the decision, so that a replay judges the token's expiry as we did.
/// `send` is borrowed, since the call's future would hold it twice if it were moved.
pub async fn around(
    binding: &Binding<'_, impl Serialize>,
    request_id: RequestId,
    (started, time): (ActivityEvent, Timestamp),
    watch: Watch<'_>,
    send: Pin<&mut impl Future<Output = Sent>>,
) -> Result<Reply, Refusal> {
    let (log, actor, began) = (binding.log, Some(binding.actor), Instant::now());
    let finish = |outcome, cause| {
        let duration_ms = u64::try_from(began.elapsed().as_millis()).ok();
        tracing::debug!(%request_id, ?outcome, ?cause, duration_ms, "outcome");
        watch.ended(outcome, cause);
        log.emit(&Event::new(actor, CallFinished { request_id, outcome, cause, duration_ms }));
    };
    let stored = log.append_durably(&Event { time, ..Event::new(actor, started) }).await;
    watch.appended(stored.is_ok());
    stored.map_err(|error| {
        if !matches!(error, LogError::Unavailable(_)) {
            finish(Outcome::NotSent, Some(Cause::LogUnavailable));
        }
        Refusal::not_sent("the gateway could not record the call")
    })?;
    let sent = send.await;
    match &sent {
        Err(_) => finish(Outcome::NotSent, Some(Cause::Unreachable)),
        Ok(Err(error)) => finish(error.outcome(), Some(error.cause())),
        Ok(Ok(result)) if result.input_required.is_some() => finish(Outcome::Ok, Some(Cause::InputRequired)),
        Ok(Ok(result)) if result.is_error => finish(Outcome::Error, Some(Cause::ToolError)),
        Ok(Ok(_)) => finish(Outcome::Ok, None),
    }
    reply(sent, |asked| Ok(Reply::InputRequired(binding.seal(request_id, asked))))
}

pub fn reply(
    sent: Sent,
    ask: impl FnOnce(crate::upstream::InputRequired) -> Result<Reply, Refusal>,
) -> Result<Reply, Refusal> {
    match sent.map_err(Refusal::not_sent)? {
        Ok(UpstreamResult { input_required: Some(asked), .. }) => ask(asked),
        Ok(UpstreamResult { result, .. }) => Ok(Reply::Complete(result)),
        Err(error) => match (error.outcome(), error.rpc_error()) {
            (Outcome::Error, Some(said)) => Ok(Reply::Error(said.to_owned())),
            _ => Err(error.into()),
        },
    }
}
