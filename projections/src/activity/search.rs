//! Finds the sequences of selected calls, newest first.

use sqlx::{AnyConnection, Row};

use super::{
    Cursor,
    segment::{Column, Stored},
    selection::{Selection, keep},
    sql::Statement,
};

/// The most segments in memory at once.
const MOST_AT_ONCE: i64 = 48;

pub struct Search<'a> {
    selection: &'a Selection,
    in_sessions: bool,
    /// Every call from this sequence on has been looked at.
    below: i64,
    /// Found and not yet given, oldest first.
    found: Vec<i64>,
    /// Read and not yet looked at, oldest first.
    segments: Vec<Stored>,
    /// Most pages end in the newest segments, so the first reads are small.
    at_once: i64,
}

impl<'a> Search<'a> {
    pub fn new(selection: &'a Selection, cursor: Option<Cursor>) -> Self {
        let below = cursor.map_or(i64::MAX, |cursor| cursor.0);
        Self { selection, in_sessions: false, below, found: Vec::new(), segments: Vec::new(), at_once: 2 }
    }

    pub fn in_sessions(self) -> Self {
        Self { in_sessions: true, ..self }
    }

    /// Fewer than `count` only at the end.
    pub async fn next(&mut self, connection: &mut AnyConnection, count: usize) -> sqlx::Result<Vec<i64>> {
        if self.selection.session.is_some() || self.selection.request_id.is_some() {
            return self.next_by_index(connection, count).await;
        }
        let mut sequences = Vec::new();
        while sequences.len() < count {
            if let Some(sequence) = self.found.pop() {
                sequences.push(sequence);
            } else if let Some(segment) = self.segments.pop() {
                self.look_at(&segment)?;
            } else if !self.read_more(connection).await? {
                break;
            }
        }
        Ok(sequences)
    }

    async fn next_by_index(
        &mut self,
        connection: &mut AnyConnection,
        count: usize,
    ) -> sqlx::Result<Vec<i64>> {
        let mut sql = Statement::new(connection, "SELECT sequence FROM activity WHERE");
        self.selection.restrict(&mut sql);
        // The sums keep a planner from walking the whole table to save a sort.
        sql.bind(" AND sequence + 0 < ", self.below).bind(" ORDER BY sequence + 0 DESC LIMIT ", count as i64);
        let rows = sql.query().fetch_all(connection).await?;
        let sequences: Vec<i64> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
        self.below = sequences.last().copied().unwrap_or(0);
        Ok(sequences)
    }

    async fn read_more(&mut self, connection: &mut AnyConnection) -> sqlx::Result<bool> {
        let wanted = [Column::Sequence, Column::InSession];
        let mut sql = self.selection.segments(connection, &wanted[..1 + usize::from(self.in_sessions)]);
        sql.bind(" AND first_sequence < ", self.below)
            .bind(" ORDER BY first_sequence DESC LIMIT ", self.at_once);
        self.segments.extend(sql.query().fetch_all(connection).await?.into_iter().rev().map(Stored));
        self.at_once = MOST_AT_ONCE.min(self.at_once * 2);
        Ok(!self.segments.is_empty())
    }

    fn look_at(&mut self, segment: &Stored) -> sqlx::Result<()> {
        let mut places = self.selection.places(segment)?;
        if self.in_sessions {
            keep(&mut places, segment, Column::InSession, |_, in_session| in_session != 0)?;
        }
        if !places.is_empty() {
            let sequences = segment.column(Column::Sequence)?;
            self.found
                .extend(places.iter().map(|&place| sequences[place]).filter(|&found| found < self.below));
        }
        self.below = segment.first_sequence()?;
        Ok(())
    }
}
