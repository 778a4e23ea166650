//! Sends spans to a collector, in batches, as OTLP's JSON over HTTP. A call only ever adds to a bounded queue.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};
use toolgate_events::activity::{Cause, Outcome};

use super::{
    Subject, TraceParent,
    trace_settings::{Sampler, TraceSettings},
};
use crate::{gateway::Work, upstream::http_client};

const BATCH: usize = 512;
const QUEUE: usize = 16 * BATCH;
/// How long a shutdown waits for the collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;

pub struct Span {
    pub subject: Subject,
    pub parent: Option<TraceParent>,
    pub own: TraceParent,
    pub end: SystemTime,
    pub duration: Duration,
    pub outcome: Outcome,
    pub cause: Option<Cause>,
}

#[derive(Clone)]
pub struct Exporter(Arc<Shared>);

struct Shared {
    settings: TraceSettings,
    http: reqwest::Client,
    queue: Mutex<Vec<Span>>,
    batch_is_full: Notify,
}

impl Exporter {
    pub fn start(settings: TraceSettings, work: &Work) -> reqwest::Result<Self> {
        // A redirect would take the collector's credentials elsewhere.
        let http =
            http_client().redirect(reqwest::redirect::Policy::none()).timeout(settings.timeout).build()?;
        let shared =
            Arc::new(Shared { settings, http, queue: Mutex::default(), batch_is_full: Notify::new() });
        let exporter = Self(shared.clone());
        work.in_background(async move {
            loop {
                drop(timeout(shared.settings.delay, shared.batch_is_full.notified()).await);
                shared.send_queued().await;
            }
        });
        Ok(exporter)
    }

    pub fn sampler(&self) -> Sampler {
        self.0.settings.sampler
    }

    /// False if the queue is full.
    pub fn queue(&self, span: Span) -> bool {
        let mut queue = self.0.queue.lock();
        let has_room = queue.len() < QUEUE;
        queue.extend(has_room.then_some(span));
        if queue.len() == BATCH {
            self.0.batch_is_full.notify_one();
        }
        has_room
    }

    pub async fn flush(&self) {
        drop(timeout(FLUSH_TIMEOUT, self.0.send_queued()).await);
    }
}

impl Shared {
    async fn send_queued(&self) {
        let TraceSettings { url, headers, resource, .. } = &self.settings;
        let resource = attributes(resource.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))));
        let spans = std::mem::take(&mut *self.queue.lock());
        for batch in spans.chunks(BATCH) {
            let mut body = json!({"resourceSpans": [{
                "resource": {"attributes": resource},
                "scopeSpans": [{"scope": {"name": "toolgate", "version": env!("CARGO_PKG_VERSION")}}],
            }]});
            body["resourceSpans"][0]["scopeSpans"][0]["spans"] = batch.iter().map(Span::encode).collect();
            let sent = self.http.post(url.clone()).headers(headers.clone()).json(&body).send().await;
            if let Err(error) = sent.and_then(reqwest::Response::error_for_status) {
                return tracing::warn!("spans did not reach the collector: {}", error.without_url());
            }
        }
    }
}

impl Span {
    fn encode(&self) -> Value {
        let Subject { request_id, method, server, tool } = &self.subject;
        let end = self.end.duration_since(UNIX_EPOCH).unwrap_or_default();
        let failure = self.cause.filter(|_| self.outcome != Outcome::Ok).map(<&str>::from);
        json!({
            "traceId": format!("{:032x}", self.own.trace),
            "spanId": format!("{:016x}", self.own.span),
            "parentSpanId": self.parent.map(|parent| format!("{:016x}", parent.span)).unwrap_or_default(),
            "name": tool.as_ref().map_or_else(|| (*method).into(), |tool| format!("{method} {server}.{tool}")),
            "kind": KIND_SERVER,
            "startTimeUnixNano": end.saturating_sub(self.duration).as_nanos().to_string(),
            "endTimeUnixNano": end.as_nanos().to_string(),
            "status": {"code": if self.outcome == Outcome::Ok { 0 } else { STATUS_ERROR }},
            "attributes": attributes([
                ("mcp.method.name", Some(*method)),
                ("gen_ai.tool.name", tool.as_deref()),
                ("error.type", failure),
                ("toolgate.server", Some(server)),
                ("toolgate.status", Some(self.outcome.into())),
                ("toolgate.request_id", Some(&request_id.to_string())),
            ]),
        })
    }
}

fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Value {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some(json!({"key": key, "value": {"stringValue": value?}})))
        .collect()
}
