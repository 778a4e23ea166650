//! Why a command was refused, and how HTTP says so.

use axum::http::StatusCode;
use toolgate_events::{Revision, control::Permission};

use crate::{http::Problem, log::LogError};

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("{0}")]
    Invalid(String),
    #[error("this needs the permission {0}")]
    Forbidden(Permission),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0} already exists")]
    Exists(String),
    #[error("this is the last admin; make another member an admin first")]
    LastAdmin,
    #[error("it last changed at revision {0}, which If-Match does not cover; read it again")]
    Stale(Revision),
    #[error("another change came first, and nothing was changed; try again")]
    Raced,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl From<CommandError> for Problem {
    fn from(error: CommandError) -> Self {
        let (status, code) = match error {
            CommandError::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
            CommandError::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            CommandError::NotFound(what) => return Self::not_found(what),
            CommandError::Exists(_) => (StatusCode::CONFLICT, "already_exists"),
            CommandError::LastAdmin => (StatusCode::CONFLICT, "last_admin"),
            CommandError::Stale(_) => (StatusCode::PRECONDITION_FAILED, "revision_mismatch"),
            CommandError::Raced => (StatusCode::CONFLICT, "conflict"),
            CommandError::Log(error) => return error.into(),
        };
        Self::new(status, code, error)
    }
}
