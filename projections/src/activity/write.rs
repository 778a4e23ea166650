//! Writes a folded batch, many rows to a statement.

use sqlx::AnyConnection;

use super::{
    ActivityItem,
    batch::{Batch, Ending, Row, State},
    blocks,
    sql::{ROWS_PER_STATEMENT, Statement, bigint},
    usage,
};

/// The rule of `batch::settle`, between a stored row and an `excluded` one.
const SETTLE: &str = " excluded.status NOT IN ('running', 'denied') AND (activity.status = 'running' \
    OR (activity.reason = 'abandoned' AND excluded.reason IS DISTINCT FROM 'abandoned'))";

const SET_ENDING: &str = " SET status = excluded.status, reason = excluded.reason, duration_ms = excluded.duration_ms, \
    input_tokens = excluded.input_tokens, output_tokens = excluded.output_tokens, cost = excluded.cost";

/// Returns the rows that were added, unless some of the batch's turned out to be stored already.
pub async fn batch(
    connection: &mut AnyConnection,
    batch: &Batch<'_>,
) -> sqlx::Result<Option<Vec<ActivityItem>>> {
    end(connection, &batch.endings).await?;
    let (items, mut all_new) = (Vec::from_iter(batch.rows.iter().map(Row::item)), true);
    for (rows, items) in batch.rows.chunks(ROWS_PER_STATEMENT).zip(items.chunks(ROWS_PER_STATEMENT)) {
        let inserted =
            insert(connection, rows, items).query().execute(&mut *connection).await?.rows_affected();
        if inserted < rows.len() as u64 {
            all_new = false;
            let endings = rows.iter().filter_map(|row| match row.state {
                State::Finished(ending) => Some(ending),
                _ => None,
            });
            end(connection, &Vec::from_iter(endings)).await?;
        }
    }
    blocks::cover(connection, &batch.rows).await?;
    Ok(all_new.then_some(items))
}

/// The one way in which a stored row changes, so that the rollups can follow it.
async fn end(connection: &mut AnyConnection, endings: &[Ending<'_>]) -> sqlx::Result<()> {
    let calls = Vec::from_iter(endings.iter().map(|ending| ending.call.request_id));
    let counted = usage::rolled_up_among(connection, &calls).await?;
    for endings in endings.chunks(ROWS_PER_STATEMENT) {
        update(endings).query().execute(&mut *connection).await?;
    }
    usage::recount(connection, &counted).await
}

fn update(endings: &[Ending<'_>]) -> Statement {
    let mut sql = Statement::new(
        "WITH excluded (request_id, status, reason, duration_ms, input_tokens, output_tokens, cost) \
         AS (VALUES ",
    );
    sql.list(endings, |sql, &ending| {
        let (status, reason, duration_ms) = State::Finished(ending).columns();
        sql.bind("(", ending.call.request_id.to_string()).bind(",", <&str>::from(status)).bind(",", reason);
        let (input, output, cost) = State::Finished(ending).usage();
        for count in [duration_ms, input, output, cost.map(|cost| cost.0)] {
            sql.bind(",", count.map(bigint));
        }
        sql.push(")");
    });
    sql.push(") UPDATE activity").push(SET_ENDING);
    sql.push(" FROM excluded WHERE activity.request_id = excluded.request_id AND").push(SETTLE);
    sql
}

/// A column that is null in every row is not bound: most are, and binding is much of an insert's cost.
fn insert(connection: &AnyConnection, rows: &[Row], items: &[ActivityItem]) -> Statement {
    let used_texts = TEXTS.map(|text| items.iter().any(|item| text(item).is_some()));
    let used_counts = COUNTS.map(|count| items.iter().any(|item| count(item).is_some()));
    let used_nodes = rows.iter().any(|row| row.node().is_some());
    let mut sql = Statement::bulk(
        connection,
        "INSERT INTO activity (sequence, request_id, kind, status, time_ms, revision, member, \
         project, session, server, action, provider, model, reason, \
         duration_ms, input_tokens, output_tokens, cost, node) VALUES ",
    );
    sql.list(&Vec::from_iter(rows.iter().zip(items)), |sql, (row, item)| {
        sql.bind("(", bigint(row.opening.sequence))
            .bind(",", item.request_id.to_string())
            .bind(",", <&str>::from(item.kind))
            .bind(",", <&str>::from(item.status))
            .bind(",", item.time.timestamp_millis())
            .bind(",", bigint(item.revision))
            .bind(",", item.member.map(|member| member.to_string()));
        for (text, used) in TEXTS.into_iter().zip(used_texts) {
            if used {
                sql.bind(",", text(item))
            } else {
                sql.push(",NULL")
            };
        }
        for (count, used) in COUNTS.into_iter().zip(used_counts) {
            if used {
                sql.bind(",", count(item).map(bigint))
            } else {
                sql.push(",NULL")
            };
        }
        if used_nodes {
            sql.bind(",", row.node().map(|node| i64::from(node.0)))
        } else {
            sql.push(",NULL")
        };
        sql.push(")");
    });
    sql.push(" ON CONFLICT (request_id) DO NOTHING");
    sql
}

/// The optional columns, in the order in which `insert` names them.
const TEXTS: [fn(&ActivityItem) -> Option<&str>; 7] = [
    |item| item.project.as_deref(),
    |item| item.session.as_deref(),
    |item| item.server.as_deref(),
    |item| item.action.as_deref(),
    |item| item.provider.as_deref(),
    |item| item.model.as_deref(),
    |item| item.reason.as_deref(),
];
const COUNTS: [fn(&ActivityItem) -> Option<u64>; 4] = [
    |item| item.duration_ms,
    |item| item.input_tokens,
    |item| item.output_tokens,
    |item| item.cost.map(|cost| cost.0),
];
