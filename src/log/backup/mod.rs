//! Backups: every stream of a log in one file, from which the same log is made again.

mod file;
pub(super) mod mark;
mod restore;
mod save;

pub use restore::restore;
pub use save::save;
use serde::Serialize;
use serde_json::json;
use toolgate_events::Timestamp;

use super::{LogError, nats::Nats};

/// The checkpoint of model keys' spending, which reaches further back than the retained activity.
pub(crate) const SPENDING_FILE: &str = "spending.json";

/// What a backup holds.
#[derive(Debug, Serialize)]
pub struct Contents {
    pub time: Timestamp,
    pub streams: Vec<Held>,
    pub spending: bool,
}

#[derive(Debug, Serialize)]
pub struct Held {
    pub stream: String,
    pub messages: u64,
    pub last_sequence: u64,
}

impl Held {
    fn of(description: &super::nats::Description) -> Self {
        let (stream, state) = (description.name().into(), description.state);
        Self { stream, messages: state.messages, last_sequence: state.last_seq }
    }
}

/// The gateway's streams, of all that the NATS account holds.
async fn stream_names(nats: &Nats) -> Result<Vec<String>, LogError> {
    #[derive(serde::Deserialize)]
    struct Names {
        streams: Option<Vec<String>>,
    }
    let Names { streams } = nats.require("STREAM.NAMES", &json!({"subject": "toolgate.>"})).await?;
    Ok(streams.into_iter().flatten().filter(|name| name.starts_with("TOOLGATE_")).collect())
}
