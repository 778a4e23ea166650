//! Segments: runs of calls, packed by column. They stand in for an index on each filter and for totals by
//! each dimension, both of which would be written at scattered places for every call.

mod packing;
mod stored;
mod write;

use std::ops::{Index, IndexMut};

use strum::{EnumCount, IntoStaticStr, VariantArray};

pub use stored::Stored;
pub use write::{amend, append, prune_one};

/// Each has its name in SQL. Those that the rows have too are named the same there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    Sequence,
    TimeMs,
    Hour,
    Revision,
    Kind,
    Member,
    Project,
    Server,
    Action,
    Model,
    InSession,
    Withheld,
    Status,
    /// The bin of the duration. This and the next three are one too high, and zero if absent.
    Latency,
    InputTokens,
    OutputTokens,
    Cost,
}

impl Column {
    /// Those that change when a call ends.
    pub const ENDING: [Self; 5] =
        [Self::Status, Self::Latency, Self::InputTokens, Self::OutputTokens, Self::Cost];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Calls in stream order.
#[derive(Default)]
pub struct Segment([Vec<i64>; Column::COUNT]);

impl Segment {
    /// Keeps the calls that have one of these values in a column.
    pub fn retain(&mut self, column: Column, is_kept: impl Fn(i64) -> bool) {
        let kept = Vec::from_iter(self[column].iter().copied().map(is_kept));
        for values in &mut self.0 {
            let mut kept = kept.iter();
            values.retain(|_| kept.next() == Some(&true));
        }
    }
}

impl Index<Column> for Segment {
    type Output = Vec<i64>;

    fn index(&self, column: Column) -> &Vec<i64> {
        &self.0[column as usize]
    }
}

impl IndexMut<Column> for Segment {
    fn index_mut(&mut self, column: Column) -> &mut Vec<i64> {
        &mut self.0[column as usize]
    }
}
