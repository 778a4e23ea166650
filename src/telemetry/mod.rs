//! What operators watch: Prometheus metrics, and OTLP traces. Neither holds a payload.

mod metrics;
mod otlp;
mod trace_parent;
mod trace_settings;

use std::time::{Instant, SystemTime};

pub(crate) use metrics::scrape;
use toolgate_events::{
    RequestId, ServerName, ToolName,
    activity::{Cause, Outcome},
    models::ModelUsage,
};
pub use trace_parent::TraceParent;

use self::{
    metrics::Metrics,
    otlp::{Exporter, Span},
    trace_settings::TraceSettings,
};
use crate::gateway::Work;

pub(crate) struct Telemetry {
    metrics: Metrics,
    traces: Option<Exporter>,
}

/// What a request asks of which server.
#[derive(Clone)]
pub(crate) struct Subject {
    pub request_id: RequestId,
    /// The MCP method.
    pub method: &'static str,
    pub server: ServerName,
    pub tool: Option<ToolName>,
}

/// A request that has passed its checks, until it ends.
pub(crate) struct Watch<'a> {
    telemetry: &'a Telemetry,
    subject: Subject,
    began: Instant,
    /// The caller's span and ours. Absent while traces are off.
    trace: Option<(Option<TraceParent>, TraceParent)>,
}

impl Telemetry {
    pub fn from_environment(work: &Work) -> anyhow::Result<Self> {
        let settings = TraceSettings::read(|name| std::env::var(name).ok())?;
        let traces = settings.map(|settings| Exporter::start(settings, work)).transpose()?;
        Ok(Self { metrics: Metrics::new()?, traces })
    }

    pub fn watch(&self, subject: Subject, parent: Option<TraceParent>) -> Watch<'_> {
        let trace = self.traces.as_ref().map(|traces| (parent, traces.sampler().begin(parent)));
        Watch { telemetry: self, subject, began: Instant::now(), trace }
    }

    pub fn denied(&self, server: Option<&ServerName>) {
        self.metrics.calls.with_label_values(&[server.map_or("", |name| name), "denied"]).inc();
    }

    /// A model request ended, or was denied. `model` is empty if no provider has it.
    pub fn model_request(&self, model: &str, status: &str, usage: Option<ModelUsage>) {
        self.metrics.model_requests.with_label_values(&[model, status]).inc();
        if let Some(usage) = usage {
            self.metrics.model_tokens.with_label_values(&[model, "input"]).inc_by(usage.input_tokens);
            self.metrics.model_tokens.with_label_values(&[model, "output"]).inc_by(usage.output_tokens);
        }
    }

    /// A call was refused because the log could not record it.
    pub fn unrecorded(&self) {
        self.metrics.unrecorded.inc();
    }

    /// Sends the spans that are still waiting.
    pub async fn close(&self) {
        if let Some(traces) = &self.traces {
            traces.flush().await;
        }
    }
}

impl Watch<'_> {
    /// What the upstream is told.
    pub fn trace_parent(&self) -> Option<TraceParent> {
        self.trace.map(|(_, own)| own)
    }

    /// The request's `started` event is stored, or could not be.
    pub fn appended(&self, is_stored: bool) {
        if is_stored {
            self.telemetry.metrics.append.observe(self.began.elapsed().as_secs_f64());
        } else {
            self.telemetry.unrecorded();
        }
    }

    pub fn ended(&self, outcome: Outcome, cause: Option<Cause>) {
        let (Telemetry { metrics, traces }, server) = (self.telemetry, &*self.subject.server);
        let duration = self.began.elapsed();
        metrics.calls.with_label_values(&[server, outcome.into()]).inc();
        metrics.duration.with_label_values(&[server]).observe(duration.as_secs_f64());
        if let (Some(traces), Some((parent, own))) = (traces, self.trace.filter(|(_, own)| own.sampled)) {
            let (subject, end) = (self.subject.clone(), SystemTime::now());
            if !traces.queue(Span { subject, parent, own, end, duration, outcome, cause }) {
                metrics.dropped_spans.inc();
            }
        }
    }
}
