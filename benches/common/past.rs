//! A long history, made by repeating real calls through the log's own writer.

use anyhow::{Result, bail};
use toolgate::log::{Log, LogSettings};
use toolgate_events::{
    ActivityEvent, Event, RequestId, Stream,
    activity::{CallFinished, CallStarted, Outcome},
};

use super::support::gateway::TestGateway;

/// Every call so far.
pub async fn started_calls(gateway: &TestGateway) -> Vec<Event<CallStarted>> {
    gateway.admin().activity("limit=1").await;
    let events = gateway.streams().await.events::<ActivityEvent>().await;
    let started = |Event { id, time, actor, data }| match data {
        ActivityEvent::CallStarted(data) => Some(Event { id, time, actor, data }),
        _ => None,
    };
    events.into_iter().filter_map(|recorded| started(recorded.event)).collect()
}

/// Stops the gateway, and starts it again with `count` more calls, each with its outcome and milliseconds.
/// Returns once Activity shows them.
pub async fn append(
    gateway: &mut TestGateway,
    count: u64,
    mut next: impl FnMut() -> (Event<CallStarted>, Outcome, u64),
) -> Result<()> {
    gateway.stop().await;
    let log = Log::open(LogSettings { data_dir: gateway.data_dir(), ..LogSettings::default() }).await?;
    let revision = log.control().view().revision;
    for written in 0..count {
        let ((Event { time, actor, data, .. }, outcome, millis), request_id) =
            (next(), RequestId::generate());
        log.emit(&Event { time, ..Event::new(actor, CallStarted { request_id, revision, ..data }) });
        let finished = CallFinished { request_id, outcome, cause: None, duration_ms: Some(millis) };
        log.emit(&Event { time, ..Event::new(actor, finished) });
        if written % 2048 == 0 {
            log.head(Stream::Activity).await?;
        }
    }
    log.close().await;

    gateway.launch().await;
    loop {
        match gateway.admin().get("/activity?limit=1").await {
            reply if reply.status == 200 => return Ok(()),
            reply if reply.text.contains("activity_behind") => {}
            reply => bail!("Activity answered {}", reply.text),
        }
    }
}
