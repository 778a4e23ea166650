//! Model providers, and what a model key may use and spend.

use std::collections::BTreeMap;

use chrono::{Datelike, Days, Months, NaiveTime};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Scope, ScopeSchema};
use crate::{ModelName, Money, ProviderName, SecretId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ProviderConfig {
    /// Scheme, host and port. The rest of a URL can hold a secret.
    pub origin: String,
    /// The URL and the API key, in the vault.
    pub connection: SecretId,
    /// No two providers have a model of the same name. Each has its `{input, output}` prices, or null.
    #[schema(value_type = Object)]
    pub models: BTreeMap<ModelName, Option<Prices>>,
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Prices {
    pub input: Money,
    pub output: Money,
}

impl Prices {
    pub fn cost(self, input_tokens: u64, output_tokens: u64) -> Money {
        let part = |price: Money, tokens| u128::from(price.0) * u128::from(tokens);
        let sum = part(self.input, input_tokens).saturating_add(part(self.output, output_tokens));
        Money(sum.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProviderAdded {
    pub provider: ProviderName,
    pub config: ProviderConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProviderUpdated {
    pub provider: ProviderName,
    pub config: ProviderConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProviderRemoved {
    pub provider: ProviderName,
}

/// What a model key is good for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ModelGrant {
    #[schema(value_type = ScopeSchema)]
    pub models: Scope<ModelName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

/// The most that a key may spend in each period. With both limits, the first that is reached counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Input and output together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    #[serde(default)]
    pub period: Period,
}

/// By the calendar, in UTC. A week begins on Monday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    #[default]
    Month,
    /// The key's whole life.
    Total,
}

impl Period {
    /// When the period that holds `time` ends.
    pub fn end(self, time: Timestamp) -> Option<Timestamp> {
        let today = time.date_naive();
        let day = match self {
            Self::Day => today + Days::new(1),
            Self::Week => today + Days::new((7 - today.weekday().num_days_from_monday()).into()),
            Self::Month => today - Days::new(today.day0().into()) + Months::new(1),
            Self::Total => return None,
        };
        Some(day.and_time(NaiveTime::MIN).and_utc())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        let end = |period: Period, time: &str| period.end(time.parse().unwrap()).unwrap().to_string();
        assert_eq!(end(Period::Day, "2027-12-31T23:59:59.999Z"), "2028-01-01 00:00:00 UTC");
        assert_eq!(end(Period::Week, "2027-01-03T12:00:00Z"), "2027-01-04 00:00:00 UTC");
        assert_eq!(end(Period::Week, "2027-01-04T00:00:00Z"), "2027-01-11 00:00:00 UTC");
        assert_eq!(end(Period::Month, "2027-01-31T00:00:00Z"), "2027-02-01 00:00:00 UTC");
    }
}
