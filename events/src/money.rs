//! Amounts of money, which add up exactly.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const BILLION: f64 = 1e9;

/// Billionths of whatever currency the prices are in. In JSON it is a plain number, such as `0.15`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "f64", into = "f64")]
#[schema(value_type = f64)]
pub struct Money(pub u64);

impl TryFrom<f64> for Money {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number < 0.0 {
            return Err("an amount of money cannot be negative");
        }
        Ok(Self((number * BILLION).round() as u64))
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.0 as f64 / BILLION
    }
}
