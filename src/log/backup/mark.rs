//! The time of a log's last restore, kept in the activity stream's description.
//!
//! A restored log uses sequences again that the lost one had used, so a checkpoint holds only under the same mark.

use serde::de::IgnoredAny;
use serde_json::json;
use toolgate_events::{Stream, Timestamp};

use crate::log::{LogError, nats::Nats};

const ACTIVITY: &str = Stream::Activity.name();
const PREFIX: &str = "Restored at ";

pub async fn read(nats: &Nats) -> Result<Option<Timestamp>, LogError> {
    let config = nats.describe(ACTIVITY).await?.config;
    Ok(config["description"].as_str().and_then(|text| text.strip_prefix(PREFIX)?.parse().ok()))
}

pub async fn write(nats: &Nats, time: Timestamp) -> Result<(), LogError> {
    let mut config = nats.describe(ACTIVITY).await?.config;
    config["description"] = json!(format!("{PREFIX}{}", time.to_rfc3339()));
    nats.require::<IgnoredAny>(&format!("STREAM.UPDATE.{ACTIVITY}"), &config).await.map(drop)
}
