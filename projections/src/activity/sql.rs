//! Statements of varying shape. sqlx's own builder writes `?` for `Any`, which PostgreSQL does not read.

use std::fmt::Write;

use sqlx::{Any, AnyConnection, Arguments, AssertSqlSafe, Encode, Type, any::AnyArguments, query::Query};
use toolgate_events::Timestamp;

/// SQLite finds each `$n` by a linear search, so much longer statements are slower.
pub const ROWS_PER_STATEMENT: usize = 32;

/// Its text can only be made of literals, so a value can never become SQL.
pub struct Statement {
    text: String,
    arguments: AnyArguments,
    numbered: bool,
}

impl Statement {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), arguments: AnyArguments::default(), numbered: true }
    }

    /// For hundreds of values. SQLite gets `?`, since finding each `$n` would take it a third of an insert.
    pub fn bulk(connection: &AnyConnection, text: &'static str) -> Self {
        Self { numbered: connection.backend_name() != "SQLite", ..Self::new(text) }
    }

    pub fn push(&mut self, text: &'static str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    /// Appends `text`, then a placeholder for `value`.
    pub fn bind<'v>(&mut self, text: &'static str, value: impl Encode<'v, Any> + Type<Any>) -> &mut Self {
        self.arguments.add(value).expect("text and integers always encode");
        if !self.numbered {
            return self.push(text).push("?");
        }
        write!(self.text, "{text}${}", self.arguments.len()).expect("a string takes any text");
        self
    }

    /// Appends each item, with commas between them.
    pub fn list<T>(&mut self, items: &[T], mut append: impl FnMut(&mut Self, &T)) -> &mut Self {
        for (index, item) in items.iter().enumerate() {
            append(self.push(if index == 0 { "" } else { "," }), item);
        }
        self
    }

    pub fn query(self) -> Query<'static, Any, AnyArguments> {
        sqlx::query_with(AssertSqlSafe(self.text), self.arguments)
    }
}

/// SQL has no unsigned integers.
pub fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The first whole millisecond that is not before `time`, so that comparing rows with it is exact.
pub fn bound_ms(time: Timestamp) -> i64 {
    time.timestamp_millis() + i64::from(!time.timestamp_subsec_nanos().is_multiple_of(1_000_000))
}
