//! Usage: counts and latencies of the Activity rows, kept as rollups that add up over any period.

mod read;
mod report;
mod rollup;
mod slice;
mod tail;
mod tally;
#[cfg(test)]
mod tests;

pub(super) use read::read;
pub use report::{Dimension, Interval, Usage, UsageItem, UsageQuery};
pub(super) use rollup::{advance, prune_one, recount, rolled_up_among};
pub(super) use tail::Tail;

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;

fn floor(time_ms: i64, span_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(span_ms)
}

fn ceiling(time_ms: i64, span_ms: i64) -> i64 {
    floor(time_ms + span_ms - 1, span_ms)
}
