//! The rows that wait to be rolled up. Reading them back costs as much as writing them, so the writer
//! remembers those that can no longer change.

use sqlx::AnyConnection;
use toolgate_events::{RequestId, activity::Cause};

use crate::activity::{
    ActivityItem, Status, page,
    sql::{ROWS_PER_STATEMENT, Statement},
};

/// The rows with sequences in `after + 1..=through`.
pub struct Tail {
    pub after: i64,
    pub through: i64,
    /// Absent unless this process wrote every one of them.
    known: Option<Known>,
}

#[derive(Default)]
struct Known {
    settled: Vec<ActivityItem>,
    open: Vec<RequestId>,
}

impl Tail {
    /// The tail that the checkpoint describes. What is `remembered` counts only if it is that very one.
    pub fn at(after: i64, through: i64, remembered: Option<Self>) -> Self {
        let remembered = remembered.filter(|tail| (tail.after, tail.through) == (after, through));
        remembered.unwrap_or(Self { after, through, known: (after == through).then(Known::default) })
    }

    /// Moves on to `position`, past the rows that were `added`, if it is known which those are.
    pub fn extend(&mut self, added: Option<Vec<ActivityItem>>, position: i64) {
        self.through = self.through.max(position);
        self.known = self.known.take().zip(added).map(|(mut known, added)| {
            for call in added {
                if call.status == Status::Running || call.reason.as_deref() == Some(Cause::Abandoned.into()) {
                    known.open.push(call.request_id);
                } else {
                    known.settled.push(call);
                }
            }
            known
        });
    }

    /// Its rows as they are now. It is empty afterwards.
    pub async fn take(&mut self, connection: &mut AnyConnection) -> sqlx::Result<Vec<ActivityItem>> {
        let Self { after, through, known } =
            std::mem::replace(self, Self::at(self.through, self.through, None));
        let Some(Known { settled: mut calls, open }) = known else {
            let mut sql = Statement::new("SELECT * FROM activity");
            sql.bind(" WHERE sequence > ", after).bind(" AND sequence <= ", through);
            return page::items(connection, sql).await;
        };
        for open in open.chunks(ROWS_PER_STATEMENT) {
            let mut sql = page::among(open);
            sql.push(" TRUE");
            calls.extend(page::items(connection, sql).await?);
        }
        Ok(calls)
    }
}
