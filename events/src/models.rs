//! Model requests in the activity stream, without their prompts or completions.

use std::{iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    CorrelationId, ModelName, Money, NodeId, ProjectName, ProviderName, RequestId, Revision, Timestamp,
    activity::{CallFinished, Denial},
};

/// A model request passed every check. It is sent only once this is stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModelStarted {
    pub request_id: RequestId,
    /// The gateway that sends it, if several share the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeId>,
    pub provider: ProviderName,
    pub model: ModelName,
    /// The rules that the request was decided on.
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
    /// Present if the key has a budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Reservation>,
}

/// What became of a model request. One that the gateway abandoned gets a `call.finished` instead.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModelFinished {
    #[serde(flatten)]
    pub ending: CallFinished,
    /// Absent unless the provider reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<ModelUsage>,
    /// What counts against the key's budget, in place of the reservation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charged: Option<Amount>,
}

/// The gateway refused a model request. The model is named only if a provider has it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModelDenied {
    pub request_id: RequestId,
    pub reason: Denial,
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ModelUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Absent if the model has no prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
}

/// The part of a budget that a request holds while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub amount: Amount,
    /// Absent for a budget that never renews.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub period_end: Option<Timestamp>,
}

/// Spending, in both of a budget's units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Amount {
    pub tokens: u64,
    pub cost: Money,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            cost: Money(self.cost.0.saturating_add(other.cost.0)),
        }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
