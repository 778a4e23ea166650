//! What is counted for the items of usage: statuses, the models' usage, and a histogram of durations.

use strum::EnumCount;
use toolgate_events::{Money, Timestamp};

use super::UsageItem;
use crate::activity::Status;

/// Counts lie by what is counted, and then by the item's place. Most calls share a status and a few bins, so
/// their counts stay in the processor's cache however many items there are.
pub struct Tallies {
    statuses: [Counts<u64>; Status::COUNT],
    /// By [`latency`].
    latencies: Vec<Counts<u32>>,
    /// One more than the highest latency that was counted.
    latencies_used: usize,
    /// Input tokens, output tokens and cost, if any call reported them.
    sums: Counts<[Option<u64>; 3]>,
}

const PAGE: usize = 256;

/// By place, in pages that are made when first counted in, so that a rare bin takes little room.
#[derive(Clone, Default)]
struct Counts<T>(Vec<Option<Box<[T; PAGE]>>>);

impl<T: Copy + Default> Counts<T> {
    #[inline]
    fn at(&mut self, place: usize) -> &mut T {
        if place / PAGE >= self.0.len() {
            self.0.resize(place / PAGE + 1, None);
        }
        &mut self.0[place / PAGE].get_or_insert_with(|| Box::new([T::default(); PAGE]))[place % PAGE]
    }

    fn of(&self, place: usize) -> T {
        self.0.get(place / PAGE).and_then(Option::as_ref).map_or_else(T::default, |page| page[place % PAGE])
    }
}

/// One more than the bin of a call that was sent and timed, and otherwise zero.
pub fn latency(status: Status, duration_ms: Option<u64>) -> i64 {
    duration_ms.filter(|_| status != Status::NotSent).map_or(0, |duration| i64::from(bin(duration)) + 1)
}

impl Tallies {
    pub fn new() -> Self {
        let latencies = vec![Counts::default(); usize::from(bin(u64::MAX)) + 2];
        Self { statuses: Default::default(), latencies, latencies_used: 1, sums: Counts::default() }
    }

    /// Takes a call's values in a segment. `None` if no call can have them.
    #[inline]
    pub fn count(&mut self, place: usize, status: i64, latency: i64) -> Option<()> {
        *self.statuses.get_mut(status as usize)?.at(place) += 1;
        let count = self.latencies.get_mut(latency as usize)?.at(place);
        *count = count.saturating_add(1);
        self.latencies_used = self.latencies_used.max(latency as usize + 1);
        Some(())
    }

    /// Adds a segment's value, which is one too high, to one of the three sums.
    pub fn spend(&mut self, place: usize, sum: usize, value: i64) {
        if let Some(amount) = value.cast_unsigned().checked_sub(1) {
            let sum = &mut self.sums.at(place)[sum];
            *sum = Some(sum.unwrap_or(0).saturating_add(amount));
        }
    }

    pub fn item(&self, place: usize, time: Option<Timestamp>, key: Option<String>) -> UsageItem {
        let [ok, error, denied, not_sent, unknown, running] =
            [Status::Ok, Status::Error, Status::Denied, Status::NotSent, Status::Unknown, Status::Running]
                .map(|status| self.statuses[status as usize].of(place));
        let calls = self.statuses.iter().map(|counts| counts.of(place)).sum();
        let bins =
            &Vec::from_iter(self.latencies[1..self.latencies_used].iter().map(|counts| counts.of(place)));
        let [input_tokens, output_tokens, cost] = self.sums.of(place);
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
            input_tokens,
            output_tokens,
            cost: cost.map(Money),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_on_different_pages_keep_their_own_counts() {
        let mut tallies = Tallies::new();
        for (place, duration) in [(3 * PAGE + 1, 9), (1, 5), (1, 5)] {
            tallies.count(place, Status::Ok as i64, latency(Status::Ok, Some(duration))).unwrap();
        }
        let items = [1, PAGE + 1, 3 * PAGE + 1].map(|place| tallies.item(place, None, None));
        assert_eq!(items.map(|item| (item.ok, item.p99_ms)), [(2, Some(5)), (0, None), (1, Some(9))]);
    }
}
