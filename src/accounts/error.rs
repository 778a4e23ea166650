//! Why an account could not be connected or used, in our own words.

use axum::http::StatusCode;

use crate::{commands::CommandError, http::Problem};

/// Safe to log: it holds no URL, and no text from a provider.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("the account is not connected, or needs reconnecting")]
    Lapsed,
    /// The provider said that the code or the refresh token is no good.
    #[error("the provider refused the grant")]
    GrantRefused,
    #[error("the provider refused the gateway's client id or secret")]
    ClientRefused,
    #[error("{0}")]
    Provider(String),
    #[error(transparent)]
    Command(#[from] CommandError),
}

impl AccountError {
    pub(super) fn provider(why: impl ToString) -> Self {
        Self::Provider(why.to_string())
    }
}

impl From<AccountError> for Problem {
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::Command(error) => error.into(),
            error => Self::new(StatusCode::BAD_GATEWAY, "provider_failed", error),
        }
    }
}
