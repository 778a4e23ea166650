//! The state that a caller carries from a server's demand for input to the request that answers it.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::{Actor, Digest, RequestId, Timestamp, activity::Denial, now};

use super::Refusal;
use crate::{json, log::Log, upstream};

/// How long a person has to answer.
const LIFETIME: Duration = Duration::from_mins(30);

/// A server ended a request by asking for input.
pub struct InputRequired {
    /// The server's `inputRequests`.
    pub requests: Option<Box<RawValue>>,
    /// The `requestState` for the continuation: the server's own, sealed.
    pub state: Box<RawValue>,
    /// How long the state is good for.
    pub patience: Duration,
}

/// What a continuation must have in common with the request that it continues.
pub struct Binding<'a, T> {
    pub log: &'a Log,
    pub actor: Actor,
    /// The action, and whatever ends its selections.
    pub target: T,
    pub arguments: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
pub struct Earlier {
    pub request_id: RequestId,
    pub state: Option<Box<RawValue>>,
    expires_at: Timestamp,
}

impl<T: Serialize> Binding<'_, T> {
    pub fn seal(&self, request_id: RequestId, asked: upstream::InputRequired) -> InputRequired {
        let earlier = Earlier { request_id, state: asked.request_state, expires_at: now() + LIFETIME };
        let sealed = self.log.entrust(&self.subject(), json::raw(&earlier).get().as_bytes());
        InputRequired {
            requests: asked.input_requests,
            state: json::raw(&URL_SAFE_NO_PAD.encode(sealed)),
            patience: LIFETIME,
        }
    }

    /// The request that this one continues, if it carries a state. `refuse` records a bad one.
    pub fn earlier(
        &self,
        state: Option<&RawValue>,
        refuse: impl FnOnce(Denial, Refusal) -> Refusal,
    ) -> Result<Option<Earlier>, Refusal> {
        let Some(state) = state else { return Ok(None) };
        let invalid = || refuse(Denial::InvalidContinuation, Refusal::invalid_continuation());
        self.open(state).ok_or_else(invalid).map(Some)
    }

    /// `None` unless `state` was sealed under this same binding, and is still good.
    fn open(&self, state: &RawValue) -> Option<Earlier> {
        let sealed = URL_SAFE_NO_PAD.decode(serde_json::from_str::<String>(state.get()).ok()?).ok()?;
        let earlier: Earlier = serde_json::from_slice(&self.log.take_back(&self.subject(), &sealed)?).ok()?;
        (now() < earlier.expires_at).then_some(earlier)
    }

    fn subject(&self) -> String {
        let arguments = Digest::of(json::minify(self.arguments).get());
        json::raw(&("continuation", self.actor.token, &self.target, arguments)).get().into()
    }
}
