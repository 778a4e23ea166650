//! Reads usage out of replies, and records how each request ended.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use toolgate_events::{
    Actor, Event, ModelName, RequestId,
    activity::{CallFinished, Cause, Outcome},
    control::Prices,
    models::{Amount, ModelFinished, ModelUsage},
};

use super::error::{Failure, ModelError};
use crate::gateway::Gateway;

/// What the gateway reads of a completion, or of one chunk of it.
#[derive(Default, Deserialize)]
pub struct Glance<'a> {
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    pub choices: Option<Vec<Choice<'a>>>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    pub finish_reason: Option<IgnoredAny>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    /// Some providers send it beside `delta` too, with all of the text so far.
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Reported {
    prompt_tokens: u32,
    completion_tokens: u32,
    total_tokens: Option<u32>,
}

impl Glance<'_> {
    /// No prompt has zero tokens: that is what servers say when they do not count.
    pub fn usage(&self) -> Option<Reported> {
        serde_json::from_str(self.usage?.get()).ok().filter(|usage: &Reported| usage.prompt_tokens > 0)
    }

    pub fn is_only_usage(&self) -> bool {
        self.usage.is_some() && self.error.is_none() && self.choices.as_ref().is_none_or(Vec::is_empty)
    }

    /// How many bytes the model wrote, less the `{"content":""}` around them. No token is shorter than one.
    pub fn written(&self) -> u64 {
        let messages = self.choices.iter().flatten().filter_map(|choice| choice.delta.or(choice.message));
        messages.map(|message| message.get().len().saturating_sub(14) as u64).sum()
    }
}

/// One request, from the decision to let it pass until its ending is recorded.
pub struct Meter {
    pub gateway: Arc<Gateway>,
    pub actor: Actor,
    pub request_id: RequestId,
    pub model: ModelName,
    pub prices: Option<Prices>,
    /// The most input and output tokens that the request should take, if the key has a budget.
    pub allowance: Option<(u64, u64)>,
    pub began: Instant,
    pub reported: Option<Reported>,
    pub written: u64,
    pub _seat: OwnedSemaphorePermit,
}

pub fn amount(prices: Option<Prices>, input_tokens: u64, output_tokens: u64) -> Amount {
    let cost = prices.map(|prices| prices.cost(input_tokens, output_tokens)).unwrap_or_default();
    Amount { tokens: input_tokens.saturating_add(output_tokens), cost }
}

impl Meter {
    pub fn note(&mut self, glance: &Glance<'_>) {
        self.reported = glance.usage().or(self.reported);
        self.written += glance.written();
    }

    pub fn fail(self, failure: Failure) -> ModelError {
        self.finish(failure.outcome, Some(failure.cause));
        failure.into()
    }

    pub fn finish(self, outcome: Outcome, cause: Option<Cause>) {
        let Self { request_id, prices, .. } = self;
        let usage = self.reported.map(|reported| {
            // Some providers count reasoning only in the total.
            let rest = reported.total_tokens.unwrap_or(0).saturating_sub(reported.prompt_tokens);
            let input_tokens = reported.prompt_tokens.into();
            let output_tokens = reported.completion_tokens.max(rest).into();
            let cost = prices.map(|prices| prices.cost(input_tokens, output_tokens));
            ModelUsage { input_tokens, output_tokens, cost }
        });
        let charged = self.allowance.map(|(input, output)| match (usage, outcome) {
            (Some(usage), _) => amount(prices, usage.input_tokens, usage.output_tokens),
            (None, Outcome::NotSent | Outcome::Error) if self.written == 0 => Amount::default(),
            (None, _) => amount(prices, input, output.max(self.written)),
        });
        if let Some(charged) = charged {
            self.gateway.models.budgets.settle(self.actor.token, request_id, Some(charged));
        }
        let duration_ms = u64::try_from(self.began.elapsed().as_millis()).ok();
        tracing::debug!(%request_id, ?outcome, ?cause, duration_ms, "model request");
        self.gateway.telemetry.model_request(&self.model, outcome.into(), usage);
        let ending = CallFinished { request_id, outcome, cause, duration_ms };
        self.gateway.log.emit(&Event::new(Some(self.actor), ModelFinished { ending, usage, charged }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_may_hold_both_a_delta_and_a_message() {
        let reply = r#"{"choices":[{"delta":{"content":"c"},"message":{"content":"abc"}}],
            "usage":{"prompt_tokens":3,"completion_tokens":2}}"#;
        let glance: Glance = serde_json::from_str(reply).unwrap();
        assert_eq!((glance.usage().unwrap().completion_tokens, glance.written()), (2, 1));
    }
}
