//! Reads one page of the calls that a viewer may see.

use std::{error::Error, str::FromStr};

use sqlx::{AnyConnection, AnyPool, Row, any::AnyRow};
use toolgate_events::{Money, RequestId, Timestamp};

use super::{
    ActivityItem, ActivityPage, ActivityQuery, Cursor, Kind, Status, Visibility, blocks,
    sql::{Statement, bound_ms},
    visibility::Calls,
};

pub async fn read(
    pool: &AnyPool,
    visibility: &Visibility,
    query: &ActivityQuery,
) -> sqlx::Result<ActivityPage> {
    let limit = usize::from(query.limit.0);
    let rows = select(visibility, query).query().fetch_all(pool).await?;
    let next = if rows.len() > limit { Some(Cursor(rows[limit - 1].try_get("sequence")?)) } else { None };
    let items = rows.iter().take(limit).map(|row| item(row).map(|call| visibility.shown(call)));
    Ok(ActivityPage { items: items.collect::<Result<_, _>>()?, next })
}

fn select(visibility: &Visibility, query: &ActivityQuery) -> Statement {
    let mut sql = Statement::new("SELECT * FROM activity WHERE");
    let (since_ms, until_ms) = period(visibility, query);
    let below = query.cursor.map_or(i64::MAX, |cursor| cursor.0);
    blocks::restrict(&mut sql, since_ms, until_ms, below);
    let mut sql = narrowed(sql, visibility, query);
    // One more than the page holds tells whether another follows.
    sql.bind(" ORDER BY sequence DESC LIMIT ", i64::from(query.limit.0) + 1);
    sql
}

/// Selects from these calls, and ends in `WHERE`. They are set apart first, so that no later condition
/// leads the planner to a wider index.
pub fn among(calls: &[RequestId]) -> Statement {
    let mut sql = Statement::new("WITH chosen AS MATERIALIZED (SELECT * FROM activity WHERE request_id IN (");
    sql.list(calls, |sql, call| _ = sql.bind("", call.to_string())).push(")) SELECT * FROM chosen WHERE");
    sql
}

/// Completes a statement that ends in `WHERE` with all that a page would ask of a row.
pub fn matching(mut sql: Statement, visibility: &Visibility, query: &ActivityQuery) -> Statement {
    let (since_ms, until_ms) = period(visibility, query);
    sql.bind(" time_ms >= ", since_ms).bind(" AND time_ms < ", until_ms);
    narrowed(sql, visibility, query)
}

pub async fn items(connection: &mut AnyConnection, sql: Statement) -> sqlx::Result<Vec<ActivityItem>> {
    sql.query().fetch_all(connection).await?.iter().map(item).collect()
}

fn period(visibility: &Visibility, query: &ActivityQuery) -> (i64, i64) {
    let since = query.since.map_or(visibility.retained_since, |since| since.max(visibility.retained_since));
    (bound_ms(since), query.until.map_or(i64::MAX, bound_ms))
}

fn narrowed(mut sql: Statement, visibility: &Visibility, query: &ActivityQuery) -> Statement {
    match &visibility.calls {
        Calls::None => sql.push(" AND FALSE"),
        Calls::Own(member) => sql.bind(" AND member = ", member.to_string()),
        Calls::OwnAndIn(member, projects) => {
            sql.bind(" AND (member = ", member.to_string()).push(" OR project IS NULL");
            // One flat expression, since SQLite limits how deep a chain of ORs may go.
            sql.push(" OR revision >= CASE project WHEN '' THEN CAST(NULL AS BIGINT)");
            for (project, created) in projects {
                sql.bind(" WHEN ", &**project).bind(" THEN ", created.cast_signed());
            }
            sql.push(" END)")
        }
        Calls::All => &mut sql,
    };
    match (visibility.tools, visibility.models) {
        (true, false) => sql.push(" AND kind <> 'model'"),
        (false, true) => sql.push(" AND kind <> 'tool' AND kind = 'model'"),
        _ => &mut sql,
    };
    let filters = [
        (" AND request_id = ", query.request_id.map(|id| id.to_string())),
        (" AND member = ", query.member.map(|id| id.to_string())),
        (" AND project = ", query.project.as_deref().map(str::to_owned)),
        (" AND session = ", query.session.as_deref().map(str::to_owned)),
        (" AND server = ", query.server.as_deref().map(str::to_owned)),
        (" AND action = ", query.action.clone()),
    ];
    for (condition, value) in filters {
        if let Some(value) = value {
            sql.bind(condition, value);
        }
    }
    visibility.guard_filter(&mut sql, query.server.is_some(), query.action.is_some());
    match query.kind {
        None => &mut sql,
        Some(Kind::Tool) => sql.push(" AND kind = 'tool'"),
        Some(kind) => sql.bind(" AND kind <> 'tool' AND kind = ", <&str>::from(kind)),
    };
    match query.status {
        None => &mut sql,
        Some(Status::Ok) => sql.push(" AND status = 'ok'"),
        // A partial index is used only by a query that repeats its condition.
        Some(status) => sql.bind(" AND status <> 'ok' AND status = ", <&str>::from(status)),
    };
    sql
}

fn item(row: &AnyRow) -> sqlx::Result<ActivityItem> {
    Ok(ActivityItem {
        request_id: parse(row.try_get("request_id")?)?,
        kind: parse(row.try_get("kind")?)?,
        server: optional(row, "server")?,
        action: row.try_get("action")?,
        status: parse(row.try_get("status")?)?,
        reason: row.try_get("reason")?,
        time: Timestamp::from_timestamp_millis(row.try_get("time_ms")?)
            .ok_or_else(|| sqlx::Error::Decode("a time is out of range".into()))?,
        duration_ms: count(row, "duration_ms")?,
        member: optional(row, "member")?,
        project: optional(row, "project")?,
        session: optional(row, "session")?,
        revision: row.try_get::<i64, _>("revision")?.cast_unsigned(),
        provider: optional(row, "provider")?,
        model: optional(row, "model")?,
        input_tokens: count(row, "input_tokens")?,
        output_tokens: count(row, "output_tokens")?,
        cost: count(row, "cost")?.map(Money),
    })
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
