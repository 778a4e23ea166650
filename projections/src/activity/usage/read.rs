//! Answers a question about usage in one pass over the segments of its period.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use sqlx::AnyConnection;
use toolgate_events::Timestamp;

use super::{Dimension, HOUR_MS, Interval, Usage, UsageItem, UsageQuery, tally::Tally};
use crate::activity::{
    ActivityQuery, Kind, Visibility, labels,
    segment::{Column, Stored},
    selection::Selection,
    sql::bound_ms,
};

/// `None` if the answer would have more than [`Usage::MOST_ITEMS`].
pub async fn read(
    connection: &mut AnyConnection,
    visibility: &Visibility,
    query: &UsageQuery,
    now: Timestamp,
) -> sqlx::Result<Option<Usage>> {
    let pruned_ms =
        sqlx::query_scalar("SELECT pruned_ms FROM activity_checkpoint").fetch_one(&mut *connection);
    let retained = ceiling(bound_ms(visibility.retained_since).max(pruned_ms.await?));
    let since = query.since.map_or(retained, |since| floor(since.timestamp_millis()).max(retained));
    let until = ceiling(query.until.map_or(now.timestamp_millis() + 1, bound_ms)).max(since);
    let (since, until) = (time(since), time(until));

    let calls = ActivityQuery { since: Some(since), until: Some(until), ..query.filters() };
    let Some(selection) = Selection::of(connection, visibility, &calls).await? else {
        return Ok(Some(Usage { since, until, items: Vec::new() }));
    };
    let mut totals = Totals::new(connection, visibility, query).await?;
    let mut columns = Vec::from_iter(Column::ENDING.into_iter().chain([Column::Kind]).chain(totals.by));
    columns.extend(totals.most_withheld.map(|_| Column::Withheld));
    columns.extend(query.interval.map(|_| Column::Hour));
    let mut segments = selection.segments(connection, &columns).query().fetch(connection);
    while let Some(segment) = segments.try_next().await?.map(Stored) {
        totals.add(&segment, &selection.places(&segment)?)?;
        if totals.tallies.len() > Usage::MOST_ITEMS {
            return Ok(None);
        }
        // The next segment is usually waiting, and calls must get their turn.
        tokio::task::yield_now().await;
    }
    Ok(Some(Usage { since, until, items: totals.items() }))
}

fn floor(time_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(HOUR_MS)
}

fn ceiling(time_ms: i64) -> i64 {
    floor(time_ms + HOUR_MS - 1)
}

fn time(ms: i64) -> Timestamp {
    Timestamp::from_timestamp_millis(ms).unwrap_or(Timestamp::MAX_UTC)
}

struct Totals {
    by: Option<Column>,
    most_withheld: Option<i64>,
    interval: Option<Interval>,
    labels: Vec<String>,
    tallies: Vec<Tally>,
    /// The place of the tally for each first hour and code.
    places: HashMap<(i64, usize), usize>,
    /// By code, the hour and the place that were used last. Calls come in order, so few need the map.
    recent: Vec<(i64, usize)>,
}

impl Totals {
    async fn new(
        connection: &mut AnyConnection,
        visibility: &Visibility,
        query: &UsageQuery,
    ) -> sqlx::Result<Self> {
        let by = query.by.map(|dimension| match dimension {
            Dimension::Server => Column::Server,
            Dimension::Action => Column::Action,
            Dimension::Model => Column::Model,
            Dimension::Member => Column::Member,
            Dimension::Project => Column::Project,
        });
        let labels = if let Some(by) = by { labels::all(connection, by).await? } else { Vec::new() };
        let recent = vec![(i64::MIN, 0); labels.len() + 1];
        Ok(Self {
            by,
            most_withheld: by.and_then(|by| visibility.most_withheld(by)),
            interval: query.interval,
            labels,
            tallies: Vec::new(),
            places: HashMap::new(),
            recent,
        })
    }

    fn add(&mut self, segment: &Stored, calls: &[usize]) -> sqlx::Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        let (statuses, latencies) = (segment.column(Column::Status)?, segment.column(Column::Latency)?);
        let or_zeros =
            |column: Option<_>| column.map_or_else(|| Ok(vec![0; statuses.len()]), |it| segment.column(it));
        let (mut codes, hours) = (or_zeros(self.by)?, or_zeros(self.interval.map(|_| Column::Hour))?);
        if let Some(most) = self.most_withheld {
            let named = codes.iter_mut().zip(segment.column(Column::Withheld)?);
            named.filter(|(_, withheld)| *withheld > most).for_each(|(code, _)| *code = 0);
        }
        let (kinds, mut models) = (segment.column(Column::Kind)?, Vec::new());
        for &call in calls {
            let place = self.place(hours[call], codes[call] as usize);
            if place.and_then(|place| self.tallies[place].count(statuses[call], latencies[call])).is_none() {
                return Err(Stored::damaged());
            }
            if kinds[call] == Kind::Model as i64 {
                models.extend(place.map(|place| (call, place)));
            }
        }
        if models.is_empty() {
            return Ok(());
        }
        for (number, column) in
            [Column::InputTokens, Column::OutputTokens, Column::Cost].into_iter().enumerate()
        {
            let amounts = segment.column(column)?;
            models.iter().for_each(|&(call, place)| self.tallies[place].spend(number, amounts[call]));
        }
        Ok(())
    }

    /// `None` if there is no such code.
    #[inline]
    fn place(&mut self, hour: i64, code: usize) -> Option<usize> {
        let hour = if self.interval == Some(Interval::Day) { hour - hour.rem_euclid(24) } else { hour };
        let recent = self.recent.get_mut(code)?;
        if recent.0 != hour {
            let place = self.places.entry((hour, code)).or_insert_with(|| {
                self.tallies.push(Tally::default());
                self.tallies.len() - 1
            });
            *recent = (hour, *place);
        }
        Some(recent.1)
    }

    fn items(&self) -> Vec<UsageItem> {
        let mut items = Vec::from_iter(self.places.iter().map(|(&(hour, code), &place)| {
            let key = code.checked_sub(1).map(|index| self.labels[index].clone());
            self.tallies[place].item(self.interval.map(|_| time(hour.saturating_mul(HOUR_MS))), key)
        }));
        items.sort_unstable_by(|a, b| (a.time, b.calls, &a.key).cmp(&(b.time, a.calls, &b.key)));
        items
    }
}
