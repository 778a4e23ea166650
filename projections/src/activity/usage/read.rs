//! Answers a question about usage from the rollups, and from the rows that are not in them yet.

use std::collections::{BTreeMap, HashMap, HashSet};

use sqlx::{AnyConnection, Row, any::AnyRow};
use toolgate_events::Timestamp;

use super::{
    DAY_MS, Dimension, HOUR_MS, Interval, Usage, UsageQuery, ceiling, floor,
    slice::{Entry, Slice, decode, target},
    tally::{Tally, Total},
};
use crate::activity::{
    ActivityQuery, Kind, Visibility,
    database::Database,
    discretion::tallied_kind,
    page,
    sql::{Statement, bound_ms},
    visibility::Calls,
};

/// The rollups of one span that start in `from..to`.
type Run = (i64, i64, i64);

/// `None` if the answer would have more than [`Usage::MOST_ITEMS`].
pub async fn read(
    database: &Database,
    visibility: &Visibility,
    query: &UsageQuery,
    now: Timestamp,
) -> sqlx::Result<Option<Usage>> {
    // The rollups and the rows behind them must come from one snapshot.
    let mut snapshot = database.snapshot().await?;
    let (rolled_up, pruned_ms): (i64, i64) =
        sqlx::query_as("SELECT rolled_up, pruned_ms FROM activity_checkpoint")
            .fetch_one(&mut *snapshot)
            .await?;
    let retained = ceiling(bound_ms(visibility.retained_since).max(pruned_ms), HOUR_MS);
    let since = query.since.map_or(retained, |since| floor(since.timestamp_millis(), HOUR_MS).max(retained));
    let until = ceiling(query.until.map_or(now.timestamp_millis() + 1, bound_ms), HOUR_MS).max(since);

    let mut totals = Totals { query, visibility, items: 0, by_time: BTreeMap::new() };
    for run in runs(since, until, query.interval) {
        totals.add_rollups(&mut snapshot, &visibility.calls, run).await?;
    }
    let mut tail = Statement::new("WITH chosen AS MATERIALIZED (SELECT * FROM activity");
    tail.bind(" WHERE sequence > ", rolled_up).push(") SELECT * FROM chosen WHERE");
    let period =
        ActivityQuery { since: Some(time(since)), until: Some(time(until)), ..ActivityQuery::default() };
    let tail = page::matching(tail, visibility, &ActivityQuery { member: query.member, ..period });
    for call in page::items(&mut snapshot, tail).await? {
        let (member, mut tally) =
            (call.member.map(|id| id.to_string()).unwrap_or_default(), Tally::default());
        let project = call.project.as_deref().unwrap_or_default();
        if let Some(key) = totals.key(tallied_kind(&call), (&member, target(&call)), project) {
            tally.count(&call, 1);
            totals.add(call.time.timestamp_millis(), key, &tally);
        }
    }
    snapshot.commit().await?;
    Ok(totals.finish(time(since), time(until)))
}

/// Whole days where they fit, and hours at the edges.
fn runs(since: i64, until: i64, interval: Option<Interval>) -> Vec<Run> {
    let (first_day, last_day) = (ceiling(since, DAY_MS), floor(until, DAY_MS));
    if interval == Some(Interval::Hour) || first_day >= last_day {
        return vec![(HOUR_MS, since, until)];
    }
    vec![(HOUR_MS, since, first_day), (DAY_MS, first_day, last_day), (HOUR_MS, last_day, until)]
}

fn time(ms: i64) -> Timestamp {
    Timestamp::from_timestamp_millis(ms).unwrap_or(Timestamp::MAX_UTC)
}

struct Totals<'a> {
    query: &'a UsageQuery,
    visibility: &'a Visibility,
    items: usize,
    by_time: BTreeMap<Option<i64>, HashMap<String, Total>>,
}

impl Totals<'_> {
    async fn add_rollups(
        &mut self,
        connection: &mut AnyConnection,
        calls: &Calls,
        run: Run,
    ) -> sqlx::Result<()> {
        let query = self.query;
        let asked = query.member.map(|id| id.to_string());
        let slice = match &asked {
            Some(member) => Slice::TargetsOf(member),
            None if query.by == Some(Dimension::Member) => {
                Slice::MembersAt(query.action.as_deref().or(query.server.as_deref()).unwrap_or_default())
            }
            None => Slice::Targets,
        };
        let (viewer, open) = match calls {
            Calls::None => return Ok(()),
            Calls::All => return self.add_slice(connection, slice, run, |_, _| true).await,
            Calls::Own(viewer) => (viewer, HashSet::new()),
            Calls::OwnAndIn(viewer, projects) => {
                // A rollup that holds any call of an earlier project of the same name stays closed.
                let mut open = HashSet::new();
                for row in rollups(connection, "revision", Slice::Targets, run).await? {
                    let (project, lowest): (String, i64) = (row.try_get(1)?, row.try_get(2)?);
                    let joined = projects.iter().find(|(name, _)| **name == *project);
                    if project.is_empty()
                        || joined.is_some_and(|(_, created)| lowest >= created.cast_signed())
                    {
                        open.insert((row.try_get::<i64, _>(0)?, project));
                    }
                }
                (viewer, open)
            }
        };
        let is_open = |start: i64, project: &str| open.contains(&(start, project.to_owned()));
        if !open.is_empty() {
            self.add_slice(connection, slice, run, is_open).await?;
        }
        if query.member.is_none_or(|member| member == *viewer) {
            let own = viewer.to_string();
            self.add_slice(connection, Slice::TargetsOf(&own), run, |start, project| {
                !is_open(start, project)
            })
            .await?;
        }
        Ok(())
    }

    async fn add_slice(
        &mut self,
        connection: &mut AnyConnection,
        slice: Slice<'_>,
        run: Run,
        wanted: impl Fn(i64, &str) -> bool,
    ) -> sqlx::Result<()> {
        for row in rollups(connection, "tallies", slice, run).await? {
            let (start, project): (i64, &str) = (row.try_get(0)?, row.try_get(1)?);
            if !wanted(start, project) {
                continue;
            }
            for entry in decode::<Vec<Entry>>(row.try_get(2)?)? {
                if let Some(key) = self.key(entry.kind, slice.meaning(entry.key), project) {
                    self.add(start, key, &decode(entry.tally)?);
                }
            }
        }
        Ok(())
    }

    /// The key of the item that such calls count towards, unless a filter leaves them out.
    fn key<'k>(&self, kind: u8, (member, target): (&'k str, &'k str), project: &'k str) -> Option<&'k str> {
        let query = self.query;
        let (kind, target) = self.visibility.read_tally(kind, target);
        let (model, target) = if kind == Kind::Model as u8 { (target, "") } else { ("", target) };
        let (server, action) = target.split_once('.').map_or((target, ""), |(server, _)| (server, target));
        let filters = [
            (query.server.as_deref(), server),
            (query.action.as_deref(), action),
            (query.project.as_deref(), project),
        ];
        let matches = filters.iter().all(|(wanted, found)| wanted.is_none_or(|wanted| wanted == *found));
        (matches && self.visibility.shows(kind) && query.kind.is_none_or(|wanted| wanted as u8 == kind))
            .then_some(match query.by {
                None => "",
                Some(Dimension::Server) => server,
                Some(Dimension::Action) => action,
                Some(Dimension::Model) => model,
                Some(Dimension::Member) => member,
                Some(Dimension::Project) => project,
            })
    }

    fn add(&mut self, time_ms: i64, key: &str, tally: &Tally) {
        let start = self.query.interval.map(|interval| match interval {
            Interval::Hour => floor(time_ms, HOUR_MS),
            Interval::Day => floor(time_ms, DAY_MS),
        });
        let totals = self.by_time.entry(start).or_default();
        if let Some(total) = totals.get_mut(key) {
            total.add(tally);
        } else if self.items <= Usage::MOST_ITEMS {
            self.items += 1;
            totals.entry(key.into()).or_default().add(tally);
        }
    }

    fn finish(self, since: Timestamp, until: Timestamp) -> Option<Usage> {
        if self.items > Usage::MOST_ITEMS {
            return None;
        }
        let mut items = Vec::with_capacity(self.items);
        for (start, totals) in self.by_time {
            let named = |key: String| Some(key).filter(|key| !key.is_empty());
            items.extend(totals.into_iter().map(|(key, total)| total.item(start.map(time), named(key))));
        }
        items.sort_unstable_by(|a, b| (a.time, b.calls, &a.key).cmp(&(b.time, a.calls, &b.key)));
        Some(Usage { since, until, items })
    }
}

/// Each rollup's start, its project, and one more column.
async fn rollups(
    connection: &mut AnyConnection,
    column: &'static str,
    slice: Slice<'_>,
    (span_ms, from, to): Run,
) -> sqlx::Result<Vec<AnyRow>> {
    let mut sql = Statement::new("SELECT start_ms, project, ");
    sql.push(column)
        .bind(" FROM usage_rollups WHERE slice = ", slice.to_string())
        .bind(" AND span_ms = ", span_ms);
    sql.bind(" AND start_ms >= ", from).bind(" AND start_ms < ", to);
    sql.query().fetch_all(connection).await
}
