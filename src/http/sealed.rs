//! State that a client keeps for us, as text that it can neither read nor change. Making it stores nothing.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Serialize, de::DeserializeOwned};
use toolgate_events::now;

use crate::log::Log;

/// The prefix says what the text is for, and it opens under no other.
pub fn seal(log: &Log, prefix: &str, value: &impl Serialize, life: Option<Duration>) -> String {
    let plain = serde_json::json!([life.map(|life| (now() + life).timestamp_millis()), value]).to_string();
    [prefix, &URL_SAFE_NO_PAD.encode(log.entrust(prefix, plain.as_bytes()))].concat()
}

/// `None` if the text is not ours, or has expired.
pub fn unseal<T: DeserializeOwned>(log: &Log, prefix: &str, text: &str) -> Option<T> {
    let sealed = URL_SAFE_NO_PAD.decode(text.strip_prefix(prefix)?).ok()?;
    let (end, value): (Option<i64>, T) = serde_json::from_slice(&log.take_back(prefix, &sealed)?).ok()?;
    end.is_none_or(|end| now().timestamp_millis() < end).then_some(value)
}
