//! What an agent is told when it gets no result: a code, and what to do next.

use serde::Serialize;
use serde_json::value::RawValue;
use toolgate_events::{
    ApprovalId,
    activity::{Denial, Outcome},
};

use crate::upstream::UpstreamError;

const NOT_SENT: &str = "not_sent";
const OUTCOME_UNKNOWN: &str = "outcome_unknown";
const NOT_ALLOWED: &str = "not_allowed";
const INVALID_CONTINUATION: &str = "invalid_continuation";

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    error: &'static str,
    message: String,
    #[serde(skip)]
    awaited: Option<ApprovalId>,
}

impl Refusal {
    pub fn new(error: &'static str, message: String) -> Self {
        Self { error, message, awaited: None }
    }

    /// The same words whatever the cause, so that they do not reveal what exists.
    pub fn search_required() -> Self {
        let message = "This action is not selected in this conversation, or it has changed or is unavailable. \
            Call search_tools, then use a name that it returns.";
        Self::new("search_required", message.into())
    }

    pub fn connect_required() -> Self {
        let message = "This service needs the user's own account, which is not connected or needs reconnecting. \
            Call connections with the server's name and give the user its link; without that tool, \
            have them run `toolgate account connect`. Then find the action again.";
        Self::new("connect_required", message.into())
    }

    pub fn invalid_arguments(fault: impl std::fmt::Display) -> Self {
        Self::new("invalid_arguments", format!("{fault}. Nothing was sent; correct this and call again."))
    }

    pub fn not_sent(why: impl std::fmt::Display) -> Self {
        Self::new(NOT_SENT, format!("Nothing was done: {why}. It is safe to try again."))
    }

    pub fn is_not_sent(&self) -> bool {
        self.error == NOT_SENT
    }

    pub fn is_unknown(&self) -> bool {
        self.error == OUTCOME_UNKNOWN
    }

    pub fn awaiting(self, approval: ApprovalId) -> Self {
        Self { awaited: Some(approval), ..self }
    }

    /// The approval that would let the same call pass.
    pub fn awaited(&self) -> Option<ApprovalId> {
        self.awaited
    }

    pub fn context_required() -> Self {
        let message = "The context is missing, unknown or expired. Call search_tools, then pass the context that it returns.";
        Self { message: message.into(), ..Self::search_required() }
    }

    pub fn not_listed() -> Self {
        let message =
            "This tool does not exist or is unavailable. List the tools again, then use one of those.";
        Self { message: message.into(), ..Self::search_required() }
    }

    /// For resources and prompts.
    pub fn not_allowed() -> Self {
        let message = "This endpoint does not offer that. An admin allows a server's resources and prompts.";
        Self::new(NOT_ALLOWED, message.into())
    }

    pub fn of_read(reason: Denial) -> Self {
        if reason == Denial::AccountMissing { Self::connect_required() } else { Self::not_allowed() }
    }

    pub fn is_not_allowed(&self) -> bool {
        self.error == NOT_ALLOWED
    }

    pub fn invalid_continuation() -> Self {
        let message = "The requestState was altered, has expired, or belongs to another caller, action or arguments. Nothing was sent.";
        Self::new(INVALID_CONTINUATION, message.into())
    }

    pub fn is_invalid_continuation(&self) -> bool {
        self.error == INVALID_CONTINUATION
    }

    pub fn input_required() -> Self {
        let message =
            "The server stopped to ask for input that this client did not give, so the action is unfinished.";
        Self::new("input_required", message.into())
    }

    pub fn upstream_error(said: &RawValue) -> Self {
        Self::new("upstream_error", format!("The server answered with an error: {said}"))
    }
}

impl From<UpstreamError> for Refusal {
    fn from(error: UpstreamError) -> Self {
        match error.outcome() {
            Outcome::NotSent => Self::not_sent(error),
            _ => {
                let message = format!(
                    "The action may have run: {error}. Check the external system before trying again."
                );
                Self::new(OUTCOME_UNKNOWN, message)
            }
        }
    }
}
