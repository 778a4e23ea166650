//! Statements of varying shape. sqlx's own builder writes `?` for `Any`, which PostgreSQL does not read.

use std::fmt::Write;

use sqlx::{Any, AnyConnection, Arguments, AssertSqlSafe, Encode, Type, any::AnyArguments, query::Query};
use toolgate_events::{RequestId, Timestamp};

pub const ROWS_PER_STATEMENT: usize = 256;

/// Its text can only be made of literals, so a value can never become SQL.
pub struct Statement {
    text: String,
    arguments: AnyArguments,
    numbered: bool,
}

impl Statement {
    /// SQLite gets `?`, since it finds each `$n` by a linear search.
    pub fn new(connection: &AnyConnection, text: &'static str) -> Self {
        Self {
            text: text.into(),
            arguments: AnyArguments::default(),
            numbered: connection.backend_name() != "SQLite",
        }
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

    pub fn id(&mut self, text: &'static str, id: RequestId) -> &mut Self {
        self.bind(text, id.0.as_bytes().as_slice())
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

/// A statement's worth at a time. The lengths are powers of two, so the statements are few and stay prepared.
pub fn portions<T>(mut items: &[T]) -> Vec<&[T]> {
    let mut portions = Vec::new();
    while let Some(power) = items.len().checked_ilog2() {
        portions.extend(items.split_off(..ROWS_PER_STATEMENT.min(1 << power)));
    }
    portions
}

/// SQL has no unsigned integers.
pub fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The first whole millisecond that is not before `time`, so that comparing rows with it is exact.
pub fn bound_ms(time: Timestamp) -> i64 {
    time.timestamp_millis() + i64::from(!time.timestamp_subsec_nanos().is_multiple_of(1_000_000))
}
