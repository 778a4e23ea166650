//! Usage: counts and latencies of the calls in a period, added up from the segments.

mod read;
mod report;
mod tally;
#[cfg(test)]
mod tests;

pub(super) use read::read;
pub use report::{Dimension, Interval, Usage, UsageItem, UsageQuery};
pub(super) use tally::latency;

pub(super) const HOUR_MS: i64 = 3_600_000;
