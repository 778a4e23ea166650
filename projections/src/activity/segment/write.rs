//! Keeps the segments equal to the rows, in the transaction that writes those.

use sqlx::AnyConnection;
use strum::VariantArray;

use super::{Column, Segment, Stored, packing::pack};
use crate::activity::sql::Statement;

/// A segment of this many calls grows no more. None reaches four times as many.
const FULL: usize = 8192;

/// Adds calls that come after all that are stored.
pub async fn append(connection: &mut AnyConnection, calls: &Segment) -> sqlx::Result<()> {
    let count = calls[Column::Sequence].len();
    for start in (0..count).step_by(FULL) {
        let end = count.min(start + FULL);
        let mut merged = take_last(connection, end - start).await?;
        for &column in Column::VARIANTS {
            merged[column].extend(&calls[column][start..end]);
        }
        insert(connection, &merged).await?;
    }
    Ok(())
}

/// Removes the last segments that are not much larger than what is to join them. So the short ones at the
/// end are few, and a small batch rewrites little.
async fn take_last(connection: &mut AnyConnection, mut joining: usize) -> sqlx::Result<Segment> {
    let last = "SELECT first_sequence, calls FROM activity_segments ORDER BY first_sequence DESC LIMIT 16";
    let (mut from, mut taken) = (None, Segment::default());
    for stored in sqlx::query(last).fetch_all(&mut *connection).await?.into_iter().map(Stored) {
        let calls = usize::from(stored.calls()?);
        if calls >= FULL || calls > 2 * joining {
            break;
        }
        (from, joining) = (Some(stored.first_sequence()?), joining + calls);
    }
    if let Some(from) = from {
        taken = take(connection, from, i64::MAX).await?;
    }
    Ok(taken)
}

/// Removes the segments that start in `from..=to`, and gives their calls.
async fn take(connection: &mut AnyConnection, from: i64, to: i64) -> sqlx::Result<Segment> {
    let mut sql = Stored::select(connection, Column::VARIANTS);
    sql.bind(" FROM activity_segments WHERE first_sequence BETWEEN ", from).bind(" AND ", to);
    sql.push(" ORDER BY first_sequence");
    let mut taken = Segment::default();
    for stored in sql.query().fetch_all(&mut *connection).await?.into_iter().map(Stored) {
        for &column in Column::VARIANTS {
            taken[column].append(&mut stored.column(column)?);
        }
    }
    let delete = sqlx::query("DELETE FROM activity_segments WHERE first_sequence BETWEEN $1 AND $2");
    delete.bind(from).bind(to).execute(connection).await?;
    Ok(taken)
}

async fn insert(connection: &mut AnyConnection, segment: &Segment) -> sqlx::Result<()> {
    let (sequences, times) = (&segment[Column::Sequence], &segment[Column::TimeMs]);
    let Some(&first) = sequences.first() else { return Ok(()) };
    let mut sql = Statement::new(
        connection,
        "INSERT INTO activity_segments (first_sequence, calls, earliest_ms, latest_ms, ",
    );
    sql.list(Column::VARIANTS, |sql, column| _ = sql.push(column.name()));
    sql.bind(") VALUES (", first).bind(",", sequences.len() as i64);
    sql.bind(",", times.iter().min().copied()).bind(",", times.iter().max().copied());
    for &column in Column::VARIANTS {
        sql.bind(",", pack(&segment[column]));
    }
    sql.push(")");
    sql.query().execute(connection).await.map(drop)
}

/// Gives stored calls, each named by its sequence, new values in [`Column::ENDING`].
pub async fn amend(connection: &mut AnyConnection, mut ended: Vec<(i64, [i64; 5])>) -> sqlx::Result<()> {
    ended.sort_unstable();
    while let Some(&(last, _)) = ended.last() {
        let mut sql = Stored::select(connection, &Column::ENDING);
        sql.bind(", sequence FROM activity_segments WHERE first_sequence <= ", last);
        sql.push(" ORDER BY first_sequence DESC LIMIT 1");
        let stored = Stored(sql.query().fetch_one(&mut *connection).await?);
        let (first, sequences) = (stored.first_sequence()?, stored.column(Column::Sequence)?);
        let inside = ended.split_off(ended.partition_point(|(sequence, _)| *sequence < first));
        let places = inside.iter().map(|(sequence, _)| sequences.binary_search(sequence));
        let places: Vec<_> = places.collect::<Result<_, _>>().map_err(|_| sqlx::Error::RowNotFound)?;
        let mut sql = Statement::new(connection, "UPDATE activity_segments SET ");
        for (number, column) in Column::ENDING.into_iter().enumerate() {
            let mut values = stored.column(column)?;
            for (&place, (_, ending)) in places.iter().zip(&inside) {
                values[place] = ending[number];
            }
            sql.push(if number == 0 { "" } else { ", " }).push(column.name()).bind(" = ", pack(&values));
        }
        sql.bind(" WHERE first_sequence = ", first);
        sql.query().execute(&mut *connection).await?;
    }
    Ok(())
}

/// Deletes the calls older than `before_ms` from one segment, and their rows. Returns whether there were any.
pub async fn prune_one(connection: &mut AnyConnection, before_ms: i64) -> sqlx::Result<bool> {
    let oldest =
        "SELECT first_sequence FROM activity_segments WHERE earliest_ms < $1 ORDER BY first_sequence LIMIT 1";
    let oldest = sqlx::query_scalar(oldest).bind(before_ms).fetch_optional(&mut *connection).await?;
    let Some(first) = oldest else { return Ok(false) };
    let mut segment = take(connection, first, first).await?;
    let rows = sqlx::query("DELETE FROM activity WHERE sequence BETWEEN $1 AND $2 AND time_ms < $3");
    let last = segment[Column::Sequence].last().copied();
    rows.bind(first).bind(last).bind(before_ms).execute(&mut *connection).await?;
    segment.retain(Column::TimeMs, |time_ms| time_ms >= before_ms);
    insert(connection, &segment).await?;
    let mark = sqlx::query("UPDATE activity_checkpoint SET pruned_ms = $1 WHERE pruned_ms < $1");
    mark.bind(before_ms).execute(connection).await?;
    Ok(true)
}
