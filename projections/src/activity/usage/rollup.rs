//! Adds rows to the rollups, thousands at a time, in the transaction that writes the rows.

use std::{
    cmp::min_by_key,
    collections::{BTreeMap, HashMap},
};

use sqlx::{AnyConnection, Row};
use toolgate_events::RequestId;

use super::{
    DAY_MS, HOUR_MS, Tail, floor,
    slice::{Entry, Slice, decode, encode, target},
    tally::Tally,
};
use crate::activity::{
    ActivityItem,
    discretion::tallied_kind,
    page,
    sql::{ROWS_PER_STATEMENT, Statement, bigint},
};

/// How many sequences may wait to be rolled up. More makes writing cheaper, and every question reads them.
const TAIL: i64 = 8192;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    slice: Slice<'a>,
    span_ms: i64,
    start_ms: i64,
    project: &'a str,
}

struct Change<'a> {
    revision: i64,
    tallies: BTreeMap<(u8, &'a str), Tally>,
}

/// Rolls up the tail, if it has grown long enough.
pub async fn advance(connection: &mut AnyConnection, tail: &mut Tail) -> sqlx::Result<()> {
    if tail.through - tail.after < TAIL {
        return Ok(());
    }
    let calls = tail.take(connection).await?;
    count(connection, &calls, 1).await?;
    let done = sqlx::query("UPDATE activity_checkpoint SET rolled_up = $1").bind(tail.through);
    done.execute(connection).await.map(drop)
}

/// Those of these calls that the rollups already count.
pub async fn rolled_up_among(
    connection: &mut AnyConnection,
    calls: &[RequestId],
) -> sqlx::Result<Vec<ActivityItem>> {
    let mut found = Vec::new();
    for calls in calls.chunks(ROWS_PER_STATEMENT) {
        let mut sql = page::among(calls);
        sql.push(" sequence <= (SELECT rolled_up FROM activity_checkpoint)");
        found.extend(page::items(connection, sql).await?);
    }
    Ok(found)
}

/// Counts calls as they are now, in place of what they were `before` they ended.
pub async fn recount(connection: &mut AnyConnection, before: &[ActivityItem]) -> sqlx::Result<()> {
    let after =
        rolled_up_among(connection, &Vec::from_iter(before.iter().map(|call| call.request_id))).await?;
    count(connection, before, -1).await?;
    count(connection, &after, 1).await
}

/// Deletes an hour's worth of the rollups that start before a time. Returns whether there were any.
pub async fn prune_one(connection: &mut AnyConnection, before_ms: i64) -> sqlx::Result<bool> {
    let mark = "UPDATE activity_checkpoint SET pruned_ms = $1 WHERE pruned_ms < $1 \
        AND EXISTS (SELECT 1 FROM activity_blocks WHERE earliest_ms < $1)";
    sqlx::query(mark).bind(before_ms).execute(&mut *connection).await?;
    let oldest = "DELETE FROM usage_rollups WHERE start_ms = (SELECT MIN(start_ms) FROM usage_rollups) \
        AND start_ms < (SELECT pruned_ms FROM activity_checkpoint)";
    Ok(sqlx::query(oldest).execute(connection).await?.rows_affected() > 0)
}

async fn count(connection: &mut AnyConnection, calls: &[ActivityItem], times: i64) -> sqlx::Result<()> {
    // Each call is counted in ten places, so those that share all ten are added up first.
    let mut groups = HashMap::new();
    for call in calls {
        let hour = floor(call.time.timestamp_millis(), HOUR_MS);
        let key = (tallied_kind(call), call.member, &call.project, &call.server, target(call), hour);
        let (earliest, tally) = groups.entry(key).or_insert_with(|| (call, Tally::default()));
        *earliest = min_by_key(*earliest, call, |call| call.revision);
        tally.count(call, times);
    }
    let groups = Vec::from_iter(
        groups.into_values().map(|(call, tally)| (call, call.member.map(|id| id.to_string()), tally)),
    );
    let mut changes = BTreeMap::new();
    for (call, member, tally) in &groups {
        let (project, revision) = (call.project.as_deref().unwrap_or_default(), bigint(call.revision));
        for (slice, key) in Slice::counting(call, member.as_deref().unwrap_or_default()) {
            for span_ms in [HOUR_MS, DAY_MS] {
                let start_ms = floor(call.time.timestamp_millis(), span_ms);
                let change = (changes.entry(Place { slice, span_ms, start_ms, project }))
                    .or_insert(Change { revision, tallies: BTreeMap::new() });
                change.revision = change.revision.min(revision);
                change.tallies.entry((tallied_kind(call), key)).or_default().merge(tally);
            }
        }
    }
    for changes in Vec::from_iter(changes).chunks(ROWS_PER_STATEMENT) {
        write(connection, changes).await?;
    }
    Ok(())
}

async fn write(connection: &mut AnyConnection, changes: &[(Place<'_>, Change<'_>)]) -> sqlx::Result<()> {
    let mut sql = Statement::new("WITH wanted (slice, span_ms, start_ms, project, number) AS (VALUES ");
    sql.list(&Vec::from_iter((0_i64..).zip(changes)), |sql, (number, (place, _))| {
        place.open_tuple(sql).bind(",", *number).push(")");
    });
    // SQLite keeps the order of a cross join, and so looks each row up by its key.
    sql.push(
        ") SELECT number, revision, tallies FROM wanted w CROSS JOIN usage_rollups r WHERE r.slice = w.slice \
         AND r.span_ms = w.span_ms AND r.start_ms = w.start_ms AND r.project = w.project",
    );
    let mut stored = HashMap::<i64, (i64, Vec<u8>)>::new();
    for row in sql.query().fetch_all(&mut *connection).await? {
        stored.insert(row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?));
    }
    let mut rows = Vec::new();
    for (number, (place, change)) in (0..).zip(changes) {
        let (revision, tallies) = stored.remove(&number).unzip();
        rows.push((place, change.revision.min(revision.unwrap_or(i64::MAX)), change.added_to(tallies)?));
    }
    let mut sql = Statement::new(
        "INSERT INTO usage_rollups (slice, span_ms, start_ms, project, revision, tallies) VALUES ",
    );
    sql.list(&rows, |sql, (place, revision, tallies)| {
        place.open_tuple(sql).bind(",", *revision).bind(",", tallies.as_slice()).push(")");
    });
    sql.push(
        " ON CONFLICT (slice, span_ms, start_ms, project) \
         DO UPDATE SET revision = excluded.revision, tallies = excluded.tallies",
    );
    sql.query().execute(connection).await.map(drop)
}

impl Place<'_> {
    fn open_tuple<'s>(&self, sql: &'s mut Statement) -> &'s mut Statement {
        sql.bind("(", self.slice.to_string())
            .bind(",", self.span_ms)
            .bind(",", self.start_ms)
            .bind(",", self.project)
    }
}

impl Change<'_> {
    fn added_to(&self, stored: Option<Vec<u8>>) -> sqlx::Result<Vec<u8>> {
        let mut changed = Vec::new();
        let mut entries: Vec<Entry> = stored.as_deref().map(decode).transpose()?.unwrap_or_default();
        for (&key, tally) in &self.tallies {
            let place = entries.binary_search_by_key(&key, |entry| (entry.kind, entry.key));
            let mut sum: Tally = place.map_or(Ok(Tally::default()), |found| decode(entries[found].tally))?;
            sum.merge(tally);
            changed.push((place, key, encode(&sum)));
        }
        // From the back, so that an insertion moves no place that is still to be used.
        for &(place, (kind, key), ref tally) in changed.iter().rev() {
            match place {
                Ok(found) => entries[found].tally = tally,
                Err(gap) => entries.insert(gap, Entry { kind, key, tally }),
            }
        }
        Ok(encode(&entries))
    }
}
