//! Finds rows by time, from the span of times in each block of sequences. Clocks need not agree with order.

use sqlx::AnyConnection;

use super::{
    batch::Row,
    sql::{Statement, bigint},
};

/// Sequences in a block. Stored blocks depend on it.
const BLOCK: i64 = 2048;

/// Widens the blocks that `rows` fall in to cover their times.
pub async fn cover(connection: &mut AnyConnection, rows: &[Row<'_>]) -> sqlx::Result<()> {
    for (first, earliest, latest) in spans(rows) {
        sqlx::query(
            "INSERT INTO activity_blocks AS old (first_sequence, earliest_ms, latest_ms) VALUES ($1, $2, $3) \
             ON CONFLICT (first_sequence) DO UPDATE SET \
             earliest_ms = CASE WHEN $2 < old.earliest_ms THEN $2 ELSE old.earliest_ms END, \
             latest_ms = CASE WHEN $3 > old.latest_ms THEN $3 ELSE old.latest_ms END",
        )
        .bind(first)
        .bind(earliest)
        .bind(latest)
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

fn spans(rows: &[Row]) -> Vec<(i64, i64, i64)> {
    let mut spans = Vec::new();
    for Row { opening, .. } in rows {
        let (first, time) = (bigint(opening.sequence) / BLOCK * BLOCK, opening.event.time.timestamp_millis());
        match spans.last_mut() {
            Some((block, earliest, latest)) if *block == first => {
                (*earliest, *latest) = (time.min(*earliest), time.max(*latest));
            }
            _ => spans.push((first, time, time)),
        }
    }
    spans
}

/// Adds the conditions for rows from `since_ms`, before `until_ms` and below the sequence `below`.
pub fn restrict(sql: &mut Statement, since_ms: i64, until_ms: i64, below: i64) {
    sql.bind(" time_ms >= ", since_ms).bind(" AND time_ms < ", until_ms);
    sql.bind(" AND sequence >= (SELECT first_sequence FROM activity_blocks WHERE latest_ms >= ", since_ms);
    sql.push(" ORDER BY first_sequence LIMIT 1)");
    // One upper bound, because an index scan starts from only one.
    sql.bind(" AND sequence < (SELECT CASE WHEN first_sequence + ", BLOCK).bind(" < ", below);
    sql.bind(" THEN first_sequence + ", BLOCK).bind(" ELSE ", below);
    sql.bind(" END FROM activity_blocks WHERE earliest_ms < ", until_ms)
        .bind(" AND first_sequence < ", below);
    sql.push(" ORDER BY first_sequence DESC LIMIT 1)");
}

/// Deletes the rows older than `before_ms` from one block. Returns whether there was such a block.
pub async fn prune_one(connection: &mut AnyConnection, before_ms: i64) -> sqlx::Result<bool> {
    let first: Option<i64> = sqlx::query_scalar(
        "UPDATE activity_blocks SET earliest_ms = $1 WHERE first_sequence = \
         (SELECT first_sequence FROM activity_blocks WHERE earliest_ms < $1 ORDER BY first_sequence LIMIT 1) \
         RETURNING first_sequence",
    )
    .bind(before_ms)
    .fetch_all(&mut *connection)
    .await?
    .pop();
    if let Some(first) = first {
        sqlx::query("DELETE FROM activity WHERE sequence >= $1 AND sequence < $2 AND time_ms < $3")
            .bind(first)
            .bind(first + BLOCK)
            .bind(before_ms)
            .execute(&mut *connection)
            .await?;
        sqlx::query("DELETE FROM activity_blocks WHERE first_sequence = $1 AND latest_ms < earliest_ms")
            .bind(first)
            .execute(&mut *connection)
            .await?;
    }
    Ok(first.is_some())
}
