//! Writes a folded batch: its rows, many to a statement, and its segments.

use std::collections::HashSet;

use sqlx::{AnyConnection, Row as _};
use toolgate_events::RequestId;

use super::{
    batch::{Batch, Ending, Row, State},
    discretion::withheld,
    labels::Labels,
    page,
    segment::{self, Column, Segment},
    sql::{Statement, bigint, portions},
    usage::{HOUR_MS, latency},
};

pub async fn batch(
    connection: &mut AnyConnection,
    labels: &mut Labels,
    batch: &Batch<'_>,
) -> sqlx::Result<()> {
    end(connection, batch.endings.clone()).await?;
    let mut calls = columns(&batch.rows, labels);
    labels.save(connection).await?;
    let (used, mut inserted) = (Used::by(&batch.rows, &calls), 0);
    for rows in portions(&Vec::from_iter(batch.rows.iter().enumerate())) {
        let sql = insert(connection, rows, &calls, &used);
        inserted += sql.query().execute(&mut *connection).await?.rows_affected();
    }
    if inserted < batch.rows.len() as u64 {
        // Some calls had been opened before. Of those, only the ending counts.
        let new = sqlx::query_scalar("SELECT sequence FROM activity WHERE sequence >= $1");
        let new = new.bind(calls[Column::Sequence][0]).fetch_all(&mut *connection).await?;
        let new = HashSet::<i64>::from_iter(new);
        calls.retain(Column::Sequence, |sequence| new.contains(&sequence));
        let repeated = batch.rows.iter().filter(|row| !new.contains(&bigint(row.opening.sequence)));
        let endings = repeated.filter_map(|row| match row.state {
            State::Finished(ending) => Some(ending),
            _ => None,
        });
        end(connection, endings.collect()).await?;
    }
    segment::append(connection, &calls).await
}

/// The one way in which a stored call changes.
async fn end(connection: &mut AnyConnection, mut endings: Vec<Ending<'_>>) -> sqlx::Result<()> {
    let id = |ending: &Ending| -> RequestId { ending.call.request_id };
    endings.sort_unstable_by_key(id);
    let mut ended = Vec::new();
    for endings in portions(&endings) {
        for row in update(connection, endings).query().fetch_all(&mut *connection).await? {
            let place = endings.binary_search_by_key(&page::request_id(&row)?, id);
            let ending = endings[place.map_err(|_| sqlx::Error::RowNotFound)?];
            ended.push((row.try_get("sequence")?, cells(State::Finished(ending))));
        }
    }
    segment::amend(connection, ended).await
}

fn update(connection: &AnyConnection, endings: &[Ending<'_>]) -> Statement {
    let mut sql =
        Statement::new(connection, "WITH ending (id, outcome, cause, took, read, wrote, price) AS (VALUES ");
    sql.list(endings, |sql, &ending| {
        let state = State::Finished(ending);
        sql.id("(", ending.call.request_id).bind(",", state.status() as i64).bind(",", state.reason());
        for count in state.counts() {
            sql.bind(",", count.map(bigint));
        }
        sql.push(")");
    });
    // The rule of `batch::settle`. Status 1 is `running`; the sum keeps a planner off its index.
    sql.push(
        ") UPDATE activity SET status = outcome, reason = cause, duration_ms = took, input_tokens = read, \
         output_tokens = wrote, cost = price FROM ending WHERE request_id = id \
         AND (status + 0 = 1 OR (reason = 'abandoned' AND cause IS DISTINCT FROM 'abandoned')) \
         RETURNING sequence, request_id",
    );
    sql
}

/// The values of [`Column::ENDING`].
fn cells(state: State) -> [i64; 5] {
    let [duration_ms, usage @ ..] = state.counts();
    let [input, output, cost] = usage.map(|count| count.map_or(0, |count| bigint(count).saturating_add(1)));
    [state.status() as i64, latency(state.status(), duration_ms), input, output, cost]
}

fn columns(rows: &[Row], labels: &mut Labels) -> Segment {
    let (mut calls, mut action, mut member) = (Segment::default(), String::new(), [0; 36]);
    for row in rows {
        let (event, server) = (&row.opening.event, row.server.map(|server| &**server));
        let member = event.actor.map(|actor| &*actor.member.0.hyphenated().encode_lower(&mut member));
        let action = server.zip(row.tool).map(|(server, tool)| {
            action.clear();
            action.extend([server, ".", tool]);
            action.as_str()
        });
        let labelled = [
            (Column::Member, member),
            (Column::Project, row.project.map(|project| &**project)),
            (Column::Server, server),
            (Column::Action, action),
            (Column::Model, row.model.map(|model| &**model)),
        ];
        let time_ms = event.time.timestamp_millis();
        let plain = [
            (Column::Sequence, bigint(row.opening.sequence)),
            (Column::TimeMs, time_ms),
            (Column::Hour, time_ms.div_euclid(HOUR_MS)),
            (Column::Revision, bigint(row.revision)),
            (Column::Kind, row.kind as i64),
            (Column::Withheld, withheld(row.state)),
            (Column::InSession, row.session.is_some().into()),
        ];
        let coded = labelled.map(|(column, label)| (column, labels.code(column, label)));
        (plain.into_iter().chain(coded).chain(Column::ENDING.into_iter().zip(cells(row.state))))
            .for_each(|(column, value)| calls[column].push(value));
    }
    calls
}

/// The columns of a row, after `request_id`, in the order in which `insert` names them.
const NUMBERS: [Column; 11] = {
    use Column::*;
    [Sequence, TimeMs, Revision, Kind, Status, Member, Project, Server, Action, Model, Withheld]
};

fn texts<'a>(row: &Row<'a>) -> [Option<&'a str>; 3] {
    [row.session.map(|session| &**session), row.provider.map(|provider| &**provider), row.state.reason()]
}

fn counts(row: &Row) -> [Option<u64>; 5] {
    let [duration_ms, input, output, cost] = row.state.counts();
    [duration_ms, input, output, cost, row.node().map(|node| node.0.into())]
}

/// A column that is empty in a whole batch is not bound: most are, and binding is much of an insert's cost.
#[derive(Default)]
struct Used {
    numbers: [bool; 11],
    texts: [bool; 3],
    counts: [bool; 5],
}

impl Used {
    fn by(rows: &[Row], calls: &Segment) -> Self {
        let numbers = NUMBERS.map(|column| calls[column].iter().any(|&number| number != 0));
        let mut used = Self { numbers, ..Self::default() };
        for row in rows {
            used.texts.iter_mut().zip(texts(row)).for_each(|(used, text)| *used |= text.is_some());
            used.counts.iter_mut().zip(counts(row)).for_each(|(used, count)| *used |= count.is_some());
        }
        used
    }
}

/// Each row comes with its place in `calls`.
fn insert(connection: &AnyConnection, rows: &[(usize, &Row)], calls: &Segment, used: &Used) -> Statement {
    let mut sql = Statement::new(connection, "INSERT INTO activity (request_id, ");
    sql.list(&NUMBERS, |sql, column| _ = sql.push(column.name()));
    sql.push(", session, provider, reason, duration_ms, input_tokens, output_tokens, cost, node) VALUES ");
    sql.list(rows, |sql, &(place, row)| {
        sql.id("(", row.request_id);
        for (column, used) in NUMBERS.into_iter().zip(used.numbers) {
            _ = if used { sql.bind(",", calls[column][place]) } else { sql.push(",0") };
        }
        for (text, used) in texts(row).into_iter().zip(used.texts) {
            _ = if used { sql.bind(",", text) } else { sql.push(",NULL") };
        }
        for (count, used) in counts(row).into_iter().zip(used.counts) {
            _ = if used { sql.bind(",", count.map(bigint)) } else { sql.push(",NULL") };
        }
        sql.push(")");
    });
    sql.push(" ON CONFLICT (request_id) DO NOTHING");
    sql
}
