//! The forms of variable that several parts of the runtime read.

use std::time::Duration;

use super::Error;
use crate::{formats::Variables, gateway::settings::duration, upstream::UpstreamLimits};

pub const MAX_RESULT_BYTES: usize = 64 << 20;

pub fn timeout(variables: &mut Variables, name: &str, default: Duration) -> Result<Duration, Error> {
    variables.get(name).map_or(Ok(default), |text| duration(&text).map_err(|cause| Error::about(name, cause)))
}

pub fn number(variables: &mut Variables, name: &str, default: usize, most: usize) -> Result<usize, Error> {
    let Ok(text) = variables.get(name) else { return Ok(default) };
    let number = text.trim().parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| Error::about(name, format_args!("expected a whole number from 1 to {most}")))
}

pub fn allows_insecure(variables: &mut Variables) -> bool {
    variables.get("ALLOW_INSECURE_MCP").is_ok_and(|value| value == "true")
}

pub fn limits(call_timeout: Duration) -> UpstreamLimits {
    let list_timeout = call_timeout.min(Duration::from_secs(20));
    UpstreamLimits { max_result_bytes: MAX_RESULT_BYTES, max_tools: 10_000, call_timeout, list_timeout }
}
