//! Why a permitted call went no further: what the log records, and what the agent is told.

use toolgate_events::{ApprovalId, RuleName, activity::Denial};

use crate::{calls::Refusal, log::LogError};

pub struct Stop {
    /// `None` if the log failed, so that nothing was decided.
    pub reason: Option<Denial>,
    pub rule: Option<RuleName>,
    pub approval: Option<ApprovalId>,
    pub refusal: Box<Refusal>,
}

impl Stop {
    pub(super) fn new(reason: Denial, code: &'static str, message: String) -> Self {
        Self { reason: Some(reason), rule: None, approval: None, refusal: Refusal::new(code, message).into() }
    }

    pub(super) fn by(self, rule: &RuleName) -> Self {
        Self { rule: Some(rule.clone()), ..self }
    }
}

impl From<LogError> for Stop {
    fn from(error: LogError) -> Self {
        Self { reason: None, rule: None, approval: None, refusal: Refusal::not_sent(error).into() }
    }
}
