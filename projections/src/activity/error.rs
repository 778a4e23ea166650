//! What can go wrong with the Activity database. No message holds any of its URL.

use sqlx::{migrate::MigrateError, sqlite::SqliteError};

use super::SQLITE_FILE;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the Activity database has no usable path: {0}")]
    Path(#[from] std::io::Error),
    #[error(
        "the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full, \
         with any punctuation in the password percent-encoded"
    )]
    Url,
    #[error("the Activity database does not answer")]
    Silent,
    #[error(
        "the Activity database holds the calls of another log, and is left as it is; \
         give this gateway an empty database"
    )]
    OtherLog,
    #[error("the Activity database went back to an earlier checkpoint")]
    WentBack,
    #[error(
        "{SQLITE_FILE} is damaged; delete it while the gateway is stopped, and it is rebuilt from the log"
    )]
    Damaged,
    #[error("the Activity database cannot be migrated: {0}; an empty one is filled from the log")]
    Migration(MigrateError),
    #[error("the Activity database failed: {0}")]
    Database(sqlx::Error),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::Silent,
            error if is_damage(&error) => Self::Damaged,
            error => Self::Database(error),
        }
    }
}

impl From<MigrateError> for StoreError {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::Execute(error) => error.into(),
            error => Self::Migration(error),
        }
    }
}

fn is_damage(error: &sqlx::Error) -> bool {
    const SQLITE_CORRUPT: u32 = 11;
    const SQLITE_NOTADB: u32 = 26;
    let of_sqlite =
        error.as_database_error().filter(|error| error.try_downcast_ref::<SqliteError>().is_some());
    // The higher bytes of a code only refine it.
    let code = of_sqlite.and_then(|error| error.code()?.parse::<u32>().ok());
    matches!(code.map(|code| code & 0xff), Some(SQLITE_CORRUPT | SQLITE_NOTADB))
}
