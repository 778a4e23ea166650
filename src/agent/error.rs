//! The runtime's own errors.

/// Safe to log: it holds no token, no part of a request, and no text from a server or a model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn new(cause: impl std::fmt::Display) -> Self {
        Self(format!("{cause:#}"))
    }

    pub(super) fn about(subject: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{subject}: {cause:#}"))
    }
}
