//! The standard `OTEL_*` variables.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow, bail};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::TraceParent;
use crate::gateway::settings::web_url;

pub struct TraceSettings {
    pub url: Url,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub delay: Duration,
    pub resource: BTreeMap<String, String>,
    pub sampler: Sampler,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl TraceSettings {
    /// `None` unless the variables name a collector. No error repeats a value, which may hold a secret.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let get = |name: &str| variable(&format!("OTEL_{name}")).filter(|value| !value.is_empty());
        let otlp =
            |name| get(&format!("EXPORTER_OTLP_TRACES_{name}")).or(get(&format!("EXPORTER_OTLP_{name}")));
        let is_off = get("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || get("TRACES_EXPORTER").is_some_and(|names| names.split(',').all(|name| name.trim() != "otlp"));
        let below_base =
            get("EXPORTER_OTLP_ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let Some(url) = get("EXPORTER_OTLP_TRACES_ENDPOINT").or(below_base).filter(|_| !is_off) else {
            return Ok(None);
        };
        if otlp("PROTOCOL").is_some_and(|protocol| !protocol.starts_with("http/")) {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL: traces are sent as http/json, usually to port 4318");
        }
        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers = pairs(otlp("HEADERS")).and_then(|pairs| pairs.into_iter().map(header).collect());
        let mut resource =
            pairs(get("RESOURCE_ATTRIBUTES")).context("OTEL_RESOURCE_ATTRIBUTES takes key=value,…")?;
        resource.extend(get("SERVICE_NAME").map(|name| ("service.name".into(), name)));
        resource.entry("service.name".into()).or_insert("toolgate".into());
        Ok(Some(Self {
            url: web_url(&url).map_err(|rule| anyhow!("OTEL_EXPORTER_OTLP_ENDPOINT: {rule}"))?,
            headers: headers.context("OTEL_EXPORTER_OTLP_HEADERS takes name=value,…")?,
            timeout: milliseconds(otlp("TIMEOUT"), 10_000).context("OTEL_EXPORTER_OTLP_TIMEOUT")?,
            delay: milliseconds(get("BSP_SCHEDULE_DELAY"), 5_000).context("OTEL_BSP_SCHEDULE_DELAY")?,
            resource,
            sampler: Sampler::named(get("TRACES_SAMPLER"), get("TRACES_SAMPLER_ARG"))?,
        }))
    }
}

impl Sampler {
    fn named(name: Option<String>, ratio: Option<String>) -> anyhow::Result<Self> {
        let name = name.as_deref().unwrap_or("parentbased_always_on");
        let root = name.strip_prefix("parentbased_");
        let ratio = match root.unwrap_or(name) {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => (ratio.map_or(Some(1.0), |ratio| ratio.parse().ok()))
                .filter(|ratio| (0.0..=1.0).contains(ratio))
                .context("OTEL_TRACES_SAMPLER_ARG takes a number from 0 to 1")?,
            _ => bail!(
                "OTEL_TRACES_SAMPLER takes always_on, always_off or traceidratio, with or without parentbased_"
            ),
        };
        Ok(Self { follows_parent: root.is_some(), ratio })
    }

    /// A new span, in the parent's trace or a new one.
    pub fn begin(self, parent: Option<TraceParent>) -> TraceParent {
        let trace = parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace);
        // The standard makes the last 56 bits of an id random.
        let by_ratio = ((trace as u64 & ((1 << 56) - 1)) >> 3) < (self.ratio * (1_u64 << 53) as f64) as u64;
        let sampled = parent.filter(|_| self.follows_parent).map_or(by_ratio, |parent| parent.sampled);
        TraceParent { trace, span: fastrand::u64(1..), sampled }
    }
}

fn pairs(list: Option<String>) -> Option<BTreeMap<String, String>> {
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim().into(), percent_decode_str(value.trim()).decode_utf8().ok()?.into()))
    };
    list.iter().flat_map(|list| list.split_terminator(',')).map(pair).collect()
}

fn milliseconds(text: Option<String>, default: u32) -> anyhow::Result<Duration> {
    let number = text.map_or(Some(default), |text| text.parse().ok()).filter(|number| *number > 0);
    number
        .map(|number| Duration::from_millis(number.into()))
        .context("expected a number of milliseconds above zero")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> anyhow::Result<Option<TraceSettings>> {
        let all = [variables, &[("EXPORTER_OTLP_ENDPOINT", "http://collector.test/base/")]].concat();
        TraceSettings::read(|name| Some(all.iter().find(|given| given.0 == &name[5..])?.1.into()))
    }

    #[test]
    fn the_variables_mean_what_the_standard_says() {
        assert_eq!(read(&[]).unwrap().unwrap().url.path(), "/base/v1/traces");
        let exact = read(&[("EXPORTER_OTLP_TRACES_ENDPOINT", "http://collector.test/x")]);
        assert_eq!(exact.unwrap().unwrap().url.path(), "/x");
        for off in [("SDK_DISABLED", "TRUE"), ("TRACES_EXPORTER", "none"), ("EXPORTER_OTLP_ENDPOINT", "")] {
            assert!(read(&[off]).unwrap().is_none(), "{off:?}");
        }
        for bad in
            [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("EXPORTER_OTLP_HEADERS", "x"), ("TRACES_SAMPLER", "x")]
        {
            assert!(read(&[bad]).err().unwrap().to_string().contains(bad.0));
        }
    }

    #[test]
    fn a_ratio_samples_its_share() {
        fastrand::seed(1);
        let quarter = Sampler::named(Some("traceidratio".into()), Some("0.25".into())).unwrap();
        assert!((900..1100).contains(&(0..4000).filter(|_| quarter.begin(None).sampled).count()));
    }
}
