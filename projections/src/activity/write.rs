//! Writes a folded batch, many rows to a statement.

use sqlx::AnyConnection;

use super::{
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

pub async fn batch(connection: &mut AnyConnection, batch: &Batch<'_>) -> sqlx::Result<()> {
    end(connection, &batch.endings).await?;
    for rows in batch.rows.chunks(ROWS_PER_STATEMENT) {
        let inserted = insert(rows).query().execute(&mut *connection).await?.rows_affected();
        if inserted < rows.len() as u64 {
            let endings = rows.iter().filter_map(|row| match row.state {
                State::Finished(ending) => Some(ending),
                _ => None,
            });
            end(connection, &Vec::from_iter(endings)).await?;
        }
    }
    blocks::cover(connection, &batch.rows).await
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
    sql.list(endings, |sql, ending| {
        close_tuple(sql.bind("(", ending.call.request_id.to_string()), State::Finished(*ending));
    });
    sql.push(") UPDATE activity").push(SET_ENDING);
    sql.push(" FROM excluded WHERE activity.request_id = excluded.request_id AND").push(SETTLE);
    sql
}

fn insert(rows: &[Row]) -> Statement {
    let mut sql = Statement::new(
        "INSERT INTO activity (sequence, request_id, kind, time_ms, revision, member, project, session, \
         server, action, provider, model, status, reason, duration_ms, input_tokens, output_tokens, cost) \
         VALUES ",
    );
    sql.list(rows, |sql, row| {
        let event = &row.opening.event;
        sql.bind("(", bigint(row.opening.sequence))
            .bind(",", row.request_id.to_string())
            .bind(",", <&str>::from(row.kind))
            .bind(",", event.time.timestamp_millis())
            .bind(",", bigint(row.revision))
            .bind(",", event.actor.map(|actor| actor.member.to_string()))
            .bind(",", row.project.map(|project| &**project))
            .bind(",", row.session.map(|session| &**session))
            .bind(",", row.server.map(|server| &**server))
            .bind(",", row.server.zip(row.tool).map(|(server, tool)| [&**server, &**tool].join(".")))
            .bind(",", row.provider.map(|provider| &**provider))
            .bind(",", row.model.map(|model| &**model));
        close_tuple(sql, row.state);
    });
    sql.push(" ON CONFLICT (request_id) DO NOTHING");
    sql
}

fn close_tuple(sql: &mut Statement, state: State) {
    let (status, reason, duration_ms) = state.columns();
    sql.bind(",", <&str>::from(status)).bind(",", reason).bind(",", duration_ms.map(bigint));
    let usage = if let State::Finished(ending) = state { ending.usage } else { None };
    sql.bind(",", usage.map(|usage| bigint(usage.input_tokens)))
        .bind(",", usage.map(|usage| bigint(usage.output_tokens)));
    sql.bind(",", usage.and_then(|usage| usage.cost).map(|cost| bigint(cost.0))).push(")");
}
