//! A question about usage, and its answer.

use serde::{Deserialize, Serialize};
use toolgate_events::{MemberId, Money, ProjectName, ServerName, Timestamp};
use utoipa::{IntoParams, ToSchema};

use crate::activity::{ActivityQuery, Kind, query::filtering};

filtering! {
    pub struct UsageQuery {
        /// One item for each server, action, model, member or project.
        #[param(inline)]
        pub by: Option<Dimension>,
        /// One item for each hour, or each day in UTC, that had calls.
        #[param(inline)]
        pub interval: Option<Interval>,
        /// Rounded down to the hour. The default is all that is retained.
        #[param(value_type = Option<String>, format = DateTime)]
        pub since: Option<Timestamp>,
        /// Rounded up to the hour. The default is now.
        #[param(value_type = Option<String>, format = DateTime)]
        pub until: Option<Timestamp>,
    }
}

impl UsageQuery {
    pub(super) fn filters(&self) -> ActivityQuery {
        let Self { kind, server, action, member, project, by: _, interval: _, since, until } = self.clone();
        ActivityQuery { kind, server, action, member, project, since, until, ..ActivityQuery::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Server,
    Action,
    Model,
    Member,
    Project,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Interval {
    Hour,
    Day,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    /// The start of the period that was counted.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
    /// Oldest first, then busiest first.
    pub items: Vec<UsageItem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct UsageItem {
    /// The start of the hour or day. Null without `interval`.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub time: Option<Timestamp>,
    /// The server, action, model, member's id or project. Null without `by`, and for calls that have none.
    pub key: Option<String>,
    pub calls: u64,
    pub ok: u64,
    pub error: u64,
    pub denied: u64,
    pub not_sent: u64,
    pub unknown: u64,
    pub running: u64,
    /// The share of `error`, `not_sent` and `unknown` among the calls that were allowed and have ended.
    pub error_rate: Option<f64>,
    /// Of the calls that were sent and timed. Exact below 32 ms, and within 3.2% above.
    pub p50_ms: Option<u64>,
    pub p90_ms: Option<u64>,
    pub p99_ms: Option<u64>,
    /// Of the model requests that reported their usage. Null if none did.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost: Option<Money>,
}

impl Usage {
    pub const MOST_ITEMS: usize = 50_000;
}
