//! Counters that merge by addition: one for each status, the models' usage, then a histogram of durations.

use serde::{Deserialize, Serialize};
use toolgate_events::{Money, Timestamp};

use super::UsageItem;
use crate::activity::{ActivityItem, Status};

/// Stored tallies depend on this, and on the order of the variants of `Status`.
const FIRST_BIN: usize = 16;
/// From here: input tokens, output tokens and cost, each as how many calls report it and as their sum.
const FIRST_SUM: usize = 8;

/// The counters in use, in order, each with its count. A count is negative only in a correction.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally(Vec<(u16, i64)>);

/// Every counter up to the highest in use.
#[derive(Default)]
pub struct Total(Vec<u64>);

impl Tally {
    pub fn count(&mut self, call: &ActivityItem, times: i64) {
        self.add(call.status as u16, times);
        let reported = [call.input_tokens, call.output_tokens, call.cost.map(|cost| cost.0)];
        for (counter, amount) in (FIRST_SUM as u16..).step_by(2).zip(reported) {
            if let Some(amount) = amount {
                self.add(counter, times);
                self.add(counter + 1, amount.cast_signed() * times);
            }
        }
        if let Some(duration) = call.duration_ms.filter(|_| call.status != Status::NotSent) {
            self.add(FIRST_BIN as u16 + bin(duration), times);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(counter, count)| self.add(counter, count));
    }

    fn add(&mut self, counter: u16, count: i64) {
        match self.0.binary_search_by_key(&counter, |entry| entry.0) {
            Ok(found) => self.0[found].1 += count,
            Err(place) => self.0.insert(place, (counter, count)),
        }
    }
}

impl Total {
    pub fn add(&mut self, tally: &Tally) {
        let needed = tally.0.last().map_or(0, |last| usize::from(last.0) + 1);
        self.0.resize(self.0.len().max(needed).max(FIRST_BIN), 0);
        for &(counter, count) in &tally.0 {
            self.0[usize::from(counter)] += count.cast_unsigned();
        }
    }

    pub fn item(&self, time: Option<Timestamp>, key: Option<String>) -> UsageItem {
        let (statuses, bins) = self.0.split_at(FIRST_BIN);
        let [ok, error, denied, not_sent, unknown, running] =
            [Status::Ok, Status::Error, Status::Denied, Status::NotSent, Status::Unknown, Status::Running]
                .map(|status| statuses[status as usize]);
        let calls = statuses[..FIRST_SUM].iter().sum();
        let sum =
            |index: usize| (statuses[FIRST_SUM + 2 * index] > 0).then(|| statuses[FIRST_SUM + 2 * index + 1]);
        let ended = calls - denied - running;
        let error_rate = (ended > 0).then(|| (error + not_sent + unknown) as f64 / ended as f64);
        let [p50_ms, p90_ms, p99_ms] = [50, 90, 99].map(|percent| percentile(bins, percent));
        UsageItem {
            time,
            key,
            calls,
            ok,
            error,
            denied,
            not_sent,
            unknown,
            running,
            error_rate,
            p50_ms,
            p90_ms,
            p99_ms,
            input_tokens: sum(0),
            output_tokens: sum(1),
            cost: sum(2).map(Money),
        }
    }
}

/// By nearest rank.
fn percentile(bins: &[u64], percent: u64) -> Option<u64> {
    let rank = (bins.iter().sum::<u64>() * percent).div_ceil(100).max(1);
    let mut seen = 0;
    let bin = bins.iter().position(|count| {
        seen += count;
        seen >= rank
    })?;
    Some(middle(bin as u64))
}

/// Sixteen bins to each doubling, so no duration is further than 1/32 from the middle of its bin.
fn bin(duration_ms: u64) -> u16 {
    let shift = duration_ms.max(16).ilog2() - 4;
    (u64::from(shift) * 16 + (duration_ms >> shift)) as u16
}

fn middle(bin: u64) -> u64 {
    let shift = (bin / 16).saturating_sub(1);
    ((bin - shift * 16) << shift) + (1 << shift) / 2
}
