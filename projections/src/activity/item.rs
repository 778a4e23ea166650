//! What a reader of Activity is shown.

use serde::{Deserialize, Serialize};
use toolgate_events::{
    CorrelationId, MemberId, ModelName, Money, ProjectName, ProviderName, RequestId, ServerName, Timestamp,
    activity::{Outcome, ReadKind},
};
use utoipa::ToSchema;

use super::Cursor;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ActivityPage {
    /// Newest first.
    pub items: Vec<ActivityItem>,
    /// The `cursor` of the next page. Null on the last one.
    #[schema(value_type = Option<String>)]
    pub next: Option<Cursor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ActivityItem {
    pub request_id: RequestId,
    pub kind: Kind,
    /// Null for a model request, and if the caller named a server that the catalog does not know.
    pub server: Option<ServerName>,
    /// `server.tool`. Null for a resource or a prompt, and if the caller named an action that the catalog does not know.
    pub action: Option<String>,
    pub status: Status,
    /// Why the call was denied, or did not end `ok`.
    pub reason: Option<String>,
    /// When the call started or was denied.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub duration_ms: Option<u64>,
    pub member: Option<MemberId>,
    pub project: Option<ProjectName>,
    /// The caller's `X-Session-Id`.
    pub session: Option<CorrelationId>,
    /// The revision of the rules that the call was decided on.
    pub revision: u64,
    /// Null but for a request to a model that a provider has.
    pub provider: Option<ProviderName>,
    pub model: Option<ModelName>,
    /// Null unless the provider reported its usage.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Null too if the model has no prices.
    pub cost: Option<Money>,
}

// The database holds positions in this enum and the next. The commonest is first, as zero packs best.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::FromRepr, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ActivityKind)]
pub enum Kind {
    Tool,
    Resource,
    Prompt,
    Model,
}

impl From<ReadKind> for Kind {
    fn from(kind: ReadKind) -> Self {
        match kind {
            ReadKind::Resource => Self::Resource,
            ReadKind::Prompt => Self::Prompt,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::FromRepr,
    strum::EnumCount,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ActivityStatus)]
pub enum Status {
    Ok,
    Running,
    /// The upstream said that the action failed.
    Error,
    /// The gateway refused the call.
    Denied,
    /// The action provably did not run.
    NotSent,
    /// The action may have run.
    Unknown,
}

impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => Self::Ok,
            Outcome::Error => Self::Error,
            Outcome::NotSent => Self::NotSent,
            Outcome::Unknown => Self::Unknown,
        }
    }
}
