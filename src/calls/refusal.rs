//! What an agent is told when it gets no result: a code, and what to do next.

use serde::Serialize;
use toolgate_events::activity::Outcome;

use crate::upstream::UpstreamError;

#[derive(Debug, Serialize)]
pub struct Refusal {
    error: &'static str,
    message: String,
}

impl Refusal {
    /// The same words whatever the cause, so that they do not reveal what exists.
    pub fn search_required() -> Self {
        let message = "This action is not selected in this conversation, or it has changed or is unavailable. \
            Call search_tools, then use a name that it returns.";
        Self { error: "search_required", message: message.into() }
    }

    pub fn connect_required() -> Self {
        let message = "This service needs the user's own account, which is not connected or needs reconnecting. \
            Call connections with the server's name, give the user its link, then search again.";
        Self { error: "connect_required", message: message.into() }
    }

    pub fn invalid_arguments(fault: impl std::fmt::Display) -> Self {
        Self {
            error: "invalid_arguments",
            message: format!("{fault}. Nothing was sent; correct this and call again."),
        }
    }

    pub fn not_sent(why: impl std::fmt::Display) -> Self {
        Self { error: "not_sent", message: format!("Nothing was done: {why}. It is safe to try again.") }
    }
}

impl From<UpstreamError> for Refusal {
    fn from(error: UpstreamError) -> Self {
        match (error.outcome(), error.rpc_error()) {
            (Outcome::NotSent, _) => Self::not_sent(error),
            (Outcome::Error, Some(said)) => Self {
                error: "upstream_error",
                message: format!("The server answered with an error: {said}"),
            },
            _ => {
                let message = format!(
                    "The action may have run: {error}. Check the external system before trying again."
                );
                Self { error: "outcome_unknown", message }
            }
        }
    }
}
