//! A segment as it was read, whose columns are unpacked only when asked for.

use sqlx::{AnyConnection, Row, ValueRef, any::AnyRow};

use super::{Column, packing::unpack};
use crate::activity::sql::Statement;

pub struct Stored(pub AnyRow);

impl Stored {
    /// Selects these columns. More may follow, then `FROM`.
    pub fn select(connection: &AnyConnection, columns: &[Column]) -> Statement {
        let mut sql = Statement::new(connection, "SELECT first_sequence, calls");
        for column in columns {
            sql.push(", ").push(column.name());
        }
        sql
    }

    pub fn first_sequence(&self) -> sqlx::Result<i64> {
        self.0.try_get("first_sequence")
    }

    pub fn calls(&self) -> sqlx::Result<u16> {
        self.0.try_get::<i64, _>("calls")?.try_into().map_err(|_| Self::damaged())
    }

    pub fn has(&self, column: Column) -> sqlx::Result<bool> {
        Ok(!self.0.try_get_raw(column.name())?.is_null())
    }

    pub fn column(&self, column: Column) -> sqlx::Result<Vec<i64>> {
        unpack(self.0.try_get(column.name())?, self.calls()?).ok_or_else(Self::damaged)
    }

    pub fn damaged() -> sqlx::Error {
        sqlx::Error::Decode("a segment is damaged; `toolgate audit replay` rebuilds it".into())
    }
}
