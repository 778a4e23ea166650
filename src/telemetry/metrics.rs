//! `/metrics`. The only labels are the names of present servers and of admins' models, and statuses.

use std::time::Duration;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry,
    TextEncoder,
    core::{Collector, MetricVec, MetricVecBuilder},
    exponential_buckets,
};
use toolgate_events::Stream;
use toolgate_projections::ControlView;

use crate::gateway::Gateway;

/// A scrape matters most when the log does not answer.
const LAG_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Metrics {
    pub calls: IntCounterVec,
    pub duration: HistogramVec,
    pub model_requests: IntCounterVec,
    pub model_tokens: IntCounterVec,
    pub append: Histogram,
    pub unrecorded: IntCounter,
    pub dropped_spans: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let seconds = |name, help, least| {
            exponential_buckets(least, 2.0, 18).map(|buckets| HistogramOpts::new(name, help).buckets(buckets))
        };
        Ok(Self {
            calls: IntCounterVec::new(
                Opts::new("calls_total", "Calls that ended or were denied"),
                &["server", "status"],
            )?,
            duration: HistogramVec::new(
                seconds("call_duration_seconds", "From a call's checks to its outcome", 0.002)?,
                &["server"],
            )?,
            model_requests: IntCounterVec::new(
                Opts::new("model_requests_total", "Model requests that ended or were denied"),
                &["model", "status"],
            )?,
            model_tokens: IntCounterVec::new(
                Opts::new("model_tokens_total", "Tokens that providers reported"),
                &["model", "direction"],
            )?,
            append: Histogram::with_opts(seconds(
                "append_duration_seconds",
                "The time to store a call's first event durably",
                0.000_05,
            )?)?,
            unrecorded: IntCounter::new(
                "log_refusals_total",
                "Calls refused because the log could not record them",
            )?,
            dropped_spans: IntCounter::new("dropped_spans_total", "Spans that found the export queue full")?,
        })
    }
}

/// The metrics in Prometheus's text format.
pub async fn scrape(gateway: &Gateway) -> prometheus::Result<String> {
    let (metrics, view) = (&gateway.telemetry.metrics, gateway.view());
    forget_removed_servers(&metrics.calls, &view);
    forget_removed_servers(&metrics.duration, &view);
    let registry = Registry::new_custom(Some("toolgate".into()), None)?;
    registry.register(Box::new(metrics.calls.clone()))?;
    registry.register(Box::new(metrics.duration.clone()))?;
    registry.register(Box::new(metrics.model_requests.clone()))?;
    registry.register(Box::new(metrics.model_tokens.clone()))?;
    registry.register(Box::new(metrics.append.clone()))?;
    registry.register(Box::new(metrics.unrecorded.clone()))?;
    registry.register(Box::new(metrics.dropped_spans.clone()))?;

    let gauge = |name, help, labels: &[&str]| {
        let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let log_up = gauge("log_up", "Whether the log can record calls", &[])?;
    log_up.with_label_values::<&str>(&[]).set(gateway.log.health().is_ok().into());
    let lag = gauge("projection_lag_events", "Logged events that a view has not applied", &["projection"])?;
    if let Ok(Some(events)) = tokio::time::timeout(LAG_TIMEOUT, activity_lag(gateway)).await {
        lag.with_label_values(&["activity"]).set(events.cast_signed());
    }
    let up =
        gauge("upstream_up", "Whether the last attempt to list a server's tools succeeded", &["server"])?;
    for server in view.servers.values() {
        let status = gateway.catalog.status(server).await;
        if status.error.is_some() || status.listed_at.is_some() {
            up.with_label_values(&[&*server.name]).set(status.error.is_none().into());
        }
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

async fn activity_lag(gateway: &Gateway) -> Option<u64> {
    let head = gateway.log.head(Stream::Activity).await.ok()?;
    Some(head.saturating_sub(gateway.timeline.store().checkpoint().await.ok()?))
}

fn forget_removed_servers(family: &MetricVec<impl MetricVecBuilder>, view: &ControlView) {
    for series in family.collect().iter().flat_map(|family| family.get_metric()) {
        // They come in the order of their names, which is the order in which they are declared.
        let labels = Vec::from_iter(series.get_label().iter().map(|label| label.value()));
        if !labels[0].is_empty() && !view.servers.contains_key(labels[0]) {
            // Another scrape may have come first.
            drop(family.remove_label_values(&labels));
        }
    }
}
