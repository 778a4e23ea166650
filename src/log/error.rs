//! Why the log could not do what was asked.

use std::sync::Arc;

use tokio::sync::SetOnce;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    /// Nothing was stored.
    #[error("the event log is unavailable: {0}")]
    Unavailable(String),
    /// The write may have been stored.
    #[error("the event log did not confirm a write: {0}")]
    Uncertain(String),
    #[error("the record takes {size} bytes, and the event log accepts at most {limit}")]
    TooLarge { size: usize, limit: usize },
    /// An event that does not fit the history, or a vault value of another shape. Nothing was stored.
    #[error("the record is invalid: {0}")]
    Invalid(String),
    /// A stream cannot be read further without skipping something.
    #[error("reading the event log has halted: {0}")]
    Halted(String),
    /// The program must exit. A write that meets this may have been stored.
    #[error("the event log has failed: {0}")]
    Fatal(String),
}

impl LogError {
    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    pub(super) fn uncertain(cause: impl ToString) -> Self {
        Self::Uncertain(cause.to_string())
    }

    /// For a request that appends nothing, and so leaves nothing to be uncertain about.
    pub(super) fn repeatable(self) -> Self {
        match self {
            Self::Uncertain(cause) => Self::Unavailable(cause),
            other => other,
        }
    }
}

/// The first error of a kind that never heals.
#[derive(Clone, Default)]
pub(super) struct Fault(Arc<SetOnce<LogError>>);

impl Fault {
    pub fn raise(&self, error: LogError) -> LogError {
        if self.0.set(error.clone()).is_ok() {
            tracing::error!("{error}");
        }
        error
    }

    pub fn check(&self) -> Result<(), LogError> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn raised(&self) -> LogError {
        self.0.wait().await.clone()
    }
}
