//! Writes a folded batch, many rows to a statement.

use sqlx::AnyConnection;
use toolgate_events::activity::CallFinished;

use super::{
    batch::{Batch, Row, State},
    blocks,
    sql::{ROWS_PER_STATEMENT, Statement, bigint},
    usage,
};

/// The rule of `batch::settle`, between a stored row and an `excluded` one.
const SETTLE: &str = " excluded.status NOT IN ('running', 'denied') AND (activity.status = 'running' \
    OR (activity.reason = 'abandoned' AND excluded.reason IS DISTINCT FROM 'abandoned'))";

const SET_ENDING: &str =
    " SET status = excluded.status, reason = excluded.reason, duration_ms = excluded.duration_ms";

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
async fn end(connection: &mut AnyConnection, endings: &[&CallFinished]) -> sqlx::Result<()> {
    let calls = Vec::from_iter(endings.iter().map(|ending| ending.request_id));
    let counted = usage::rolled_up_among(connection, &calls).await?;
    for endings in endings.chunks(ROWS_PER_STATEMENT) {
        update(endings).query().execute(&mut *connection).await?;
    }
    usage::recount(connection, &counted).await
}

fn update(endings: &[&CallFinished]) -> Statement {
    let mut sql = Statement::new("WITH excluded (request_id, status, reason, duration_ms) AS (VALUES ");
    sql.list(endings, |sql, ending| {
        close_tuple(sql.bind("(", ending.request_id.to_string()), State::Finished(ending));
    });
    sql.push(") UPDATE activity").push(SET_ENDING);
    sql.push(" FROM excluded WHERE activity.request_id = excluded.request_id AND").push(SETTLE);
    sql
}

fn insert(rows: &[Row]) -> Statement {
    let mut sql = Statement::new(
        "INSERT INTO activity (sequence, request_id, kind, time_ms, revision, member, project, session, \
         server, action, status, reason, duration_ms) VALUES ",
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
            .bind(",", row.server.zip(row.tool).map(|(server, tool)| [&**server, &**tool].join(".")));
        close_tuple(sql, row.state);
    });
    sql.push(" ON CONFLICT (request_id) DO NOTHING");
    sql
}

fn close_tuple(sql: &mut Statement, state: State) {
    let (status, reason, duration_ms) = state.columns();
    sql.bind(",", <&str>::from(status)).bind(",", reason).bind(",", duration_ms.map(bigint)).push(")");
}
