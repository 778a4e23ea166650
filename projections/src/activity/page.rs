//! Reads the calls that a viewer may see.

use std::{error::Error, str::FromStr};

use sqlx::{AnyConnection, Row, any::AnyRow};
use toolgate_events::{Money, RequestId, Timestamp};

use super::{
    ActivityItem, ActivityPage, ActivityQuery, Cursor, Kind, Status, Visibility, labels,
    search::Search,
    selection::Selection,
    sql::{Statement, portions},
};

pub async fn read(
    connection: &mut AnyConnection,
    visibility: &Visibility,
    selection: &Selection,
    query: &ActivityQuery,
) -> sqlx::Result<ActivityPage> {
    let limit = usize::from(query.limit.0);
    // One more than the page holds tells whether another follows.
    let mut sequences = Search::new(selection, query.cursor).next(connection, limit + 1).await?;
    let next = (sequences.len() > limit).then(|| Cursor(sequences[limit - 1]));
    sequences.truncate(limit);
    let mut page = ActivityPage { items: Vec::new(), next };
    for sequences in portions(&sequences) {
        let mut sql = select(connection);
        sql.push(" sequence IN (").list(sequences, |sql, sequence| _ = sql.bind("", *sequence));
        sql.push(") ORDER BY sequence DESC");
        page.items.extend(items(connection, visibility, sql).await?);
    }
    Ok(page)
}

/// Those of `calls` that are selected.
pub async fn among(
    connection: &mut AnyConnection,
    visibility: &Visibility,
    selection: &Selection,
    calls: &[RequestId],
) -> sqlx::Result<Vec<ActivityItem>> {
    let mut found = Vec::new();
    for calls in portions(calls) {
        let mut sql = select(connection);
        sql.push(" request_id IN (").list(calls, |sql, call| _ = sql.id("", *call)).push(") AND");
        selection.restrict(&mut sql);
        found.extend(items(connection, visibility, sql).await?);
    }
    Ok(found)
}

fn select(connection: &AnyConnection) -> Statement {
    let mut sql = Statement::new(connection, "SELECT *");
    labels::select_all(&mut sql);
    sql.push(" FROM activity WHERE");
    sql
}

async fn items(
    connection: &mut AnyConnection,
    visibility: &Visibility,
    sql: Statement,
) -> sqlx::Result<Vec<ActivityItem>> {
    sql.query().fetch_all(connection).await?.iter().map(|row| Ok(visibility.shown(item(row)?))).collect()
}

fn item(row: &AnyRow) -> sqlx::Result<ActivityItem> {
    let out_of_range = || sqlx::Error::Decode("a number is out of range".into());
    let position = |column| row.try_get::<i64, _>(column).map(|position| position as usize);
    Ok(ActivityItem {
        request_id: request_id(row)?,
        kind: Kind::from_repr(position("kind")?).ok_or_else(out_of_range)?,
        server: optional(row, "server_label")?,
        action: row.try_get("action_label")?,
        status: Status::from_repr(position("status")?).ok_or_else(out_of_range)?,
        reason: row.try_get("reason")?,
        time: Timestamp::from_timestamp_millis(row.try_get("time_ms")?).ok_or_else(out_of_range)?,
        duration_ms: count(row, "duration_ms")?,
        member: optional(row, "member_label")?,
        project: optional(row, "project_label")?,
        session: optional(row, "session")?,
        revision: row.try_get::<i64, _>("revision")?.cast_unsigned(),
        provider: optional(row, "provider")?,
        model: optional(row, "model_label")?,
        input_tokens: count(row, "input_tokens")?,
        output_tokens: count(row, "output_tokens")?,
        cost: count(row, "cost")?.map(Money),
    })
}

pub fn request_id(row: &AnyRow) -> sqlx::Result<RequestId> {
    let id = row.try_get::<Vec<u8>, _>("request_id")?.try_into();
    id.map(RequestId).map_err(|error| sqlx::Error::Decode(Box::new(error)))
}

pub fn count(row: &AnyRow, column: &str) -> sqlx::Result<Option<u64>> {
    Ok(row.try_get::<Option<i64>, _>(column)?.map(i64::cast_unsigned))
}

fn optional<T: FromStr<Err: Error + Send + Sync + 'static>>(
    row: &AnyRow,
    column: &str,
) -> sqlx::Result<Option<T>> {
    row.try_get::<Option<&str>, _>(column)?.map(parse).transpose()
}

pub fn parse<T: FromStr<Err: Error + Send + Sync + 'static>>(text: &str) -> sqlx::Result<T> {
    text.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))
}
