//! Values as people read them.

use serde::Serialize;
use serde_json::{Value, json};
use toolgate_events::{Money, Timestamp, control::Scope};
use toolgate_projections::activity::{ActivityItem, Kind, Status};

pub fn time(time: &Timestamp) -> String {
    format!("{:.19}", time.to_string())
}

/// With a comma between thousands.
pub fn count(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

pub fn duration(milliseconds: &u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", *milliseconds as f64 / 1000.0),
        60_000..3_600_000 => format!("{} min {} s", milliseconds / 60_000, milliseconds / 1000 % 60),
        _ => format!("{} h {} min", count(milliseconds / 3_600_000), milliseconds / 60_000 % 60),
    }
}

pub fn money(amount: &Money) -> String {
    f64::from(*amount).to_string()
}

/// As the API spells it, without JSON's punctuation.
pub fn plain(value: impl Serialize) -> String {
    match json!(value) {
        Value::Null => "–".into(),
        Value::String(text) => text,
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain_item)).join(", "),
        Value::Object(fields) => {
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}: {}", plain_item(value))))
                .join(", ")
        }
        other => other.to_string(),
    }
}

fn plain_item(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn cut(text: String, most: usize) -> String {
    if text.chars().nth(most).is_some() { format!("{text:.most$}…") } else { text }
}

/// A code such as `not_sent`, with spaces.
pub fn words(code: impl Serialize) -> String {
    plain(code).replace('_', " ")
}

pub fn tone(status: &Status) -> &'static str {
    match status {
        Status::Ok => "good",
        Status::Running => "info",
        Status::Denied => "",
        Status::Unknown => "warn",
        Status::Error | Status::NotSent => "bad",
    }
}

pub fn meaning(status: &Status) -> &'static str {
    match status {
        Status::Ok => "The service carried it out.",
        Status::Running => "It was sent, and no reply has come yet. It may have taken effect already.",
        Status::Denied => "The gateway refused it, and sent nothing.",
        Status::Error => "The service said that it failed.",
        Status::NotSent => "It did not run, so it is safe to try again.",
        Status::Unknown => {
            "It was sent, but its reply was lost, so it may have happened. \
             Check the external system before you try again. The gateway never repeats it by itself."
        }
    }
}

pub fn is_all<Name>(scope: &Scope<Name>) -> bool {
    matches!(scope, Scope::All)
}

/// What was called, as far as the log knows.
pub fn target(call: &ActivityItem) -> &str {
    call.action.as_deref().or(call.model.as_deref()).or(call.server.as_deref()).unwrap_or("unknown name")
}

pub fn unusual_kind(call: &ActivityItem) -> Option<&'static str> {
    (call.kind != Kind::Tool).then(|| call.kind.into())
}

pub fn tokens(input: &Option<u64>, output: &Option<u64>) -> String {
    input
        .zip(*output)
        .map_or("–".into(), |(input, output)| format!("{} in, {} out", count(input), count(output)))
}

pub fn cost(cost: &Option<Money>) -> String {
    cost.as_ref().map_or("–".into(), money)
}

/// A sum of costs, which has more digits than a column holds: to two decimals, or to three figures if that is finer.
pub fn total(cost: &Option<Money>) -> String {
    match cost.map(f64::from) {
        None => "–".into(),
        Some(0.0) => "0".into(),
        Some(amount) => format!("{amount:.*}", (2.0 - amount.log10().floor()).max(2.0) as usize),
    }
}
