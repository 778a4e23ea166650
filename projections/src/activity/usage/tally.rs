//! What is counted for one item of usage: statuses, the models' usage, and a histogram of durations.

use strum::EnumCount;
use toolgate_events::{Money, Timestamp};

use super::UsageItem;
use crate::activity::Status;

#[derive(Default)]
pub struct Tally {
    statuses: [u64; Status::COUNT],
    /// Input tokens, output tokens and cost, if any call reported them.
    sums: [Option<u64>; 3],
    /// By [`latency`], up to the highest seen.
    latencies: Vec<u32>,
}

/// One more than the bin of a call that was sent and timed, and otherwise zero.
pub fn latency(status: Status, duration_ms: Option<u64>) -> i64 {
    duration_ms.filter(|_| status != Status::NotSent).map_or(0, |duration| i64::from(bin(duration)) + 1)
}

impl Tally {
    /// Takes a call's values in a segment. `None` if no call can have them.
    #[inline]
    pub fn count(&mut self, status: i64, latency: i64) -> Option<()> {
        *self.statuses.get_mut(status as usize)? += 1;
        let latency = latency as usize;
        if latency >= self.latencies.len() {
            (latency <= usize::from(bin(u64::MAX)) + 1).then(|| self.latencies.resize(latency + 1, 0))?;
        }
        self.latencies[latency] = self.latencies[latency].saturating_add(1);
        Some(())
    }

    /// Adds a segment's value, which is one too high, to one of the three sums.
    pub fn spend(&mut self, sum: usize, value: i64) {
        if let Some(amount) = value.cast_unsigned().checked_sub(1) {
            self.sums[sum] = Some(self.sums[sum].unwrap_or(0).saturating_add(amount));
        }
    }

    pub fn item(&self, time: Option<Timestamp>, key: Option<String>) -> UsageItem {
        let [ok, error, denied, not_sent, unknown, running] =
            [Status::Ok, Status::Error, Status::Denied, Status::NotSent, Status::Unknown, Status::Running]
                .map(|status| self.statuses[status as usize]);
        let (calls, bins) = (self.statuses.iter().sum(), self.latencies.get(1..).unwrap_or_default());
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
            input_tokens: self.sums[0],
            output_tokens: self.sums[1],
            cost: self.sums[2].map(Money),
        }
    }
}

/// By nearest rank.
fn percentile(bins: &[u32], percent: u64) -> Option<u64> {
    let rank = (bins.iter().copied().map(u64::from).sum::<u64>() * percent).div_ceil(100).max(1);
    let mut seen = 0;
    let bin = bins.iter().position(|count| {
        seen += u64::from(*count);
        seen >= rank
    })?;
    Some(middle(bin as u64))
}

/// Stored segments depend on it. Sixteen bins to each doubling, so no duration is further than 1/32 from the middle of its bin.
fn bin(duration_ms: u64) -> u16 {
    let shift = duration_ms.max(16).ilog2() - 4;
    (u64::from(shift) * 16 + (duration_ms >> shift)) as u16
}

fn middle(bin: u64) -> u64 {
    let shift = (bin / 16).saturating_sub(1);
    ((bin - shift * 16) << shift) + (1 << shift) / 2
}
