//! What a caller may add to a request and what it gets back, whatever the upstream's era and transport.

use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Progress, error::Fault, message};
use crate::json;

/// The default is a plain request: no progress, no cancelling, no questions.
#[derive(Default)]
pub struct CallOptions<'a> {
    /// The span that the request belongs to. It travels as a header and in `_meta`.
    pub trace_parent: Option<crate::telemetry::TraceParent>,
    /// Progress that does not fit into the channel is dropped.
    pub progress: Option<mpsc::Sender<Progress>>,
    /// Ends the request at once with `Cause::Cancelled`, and tells the upstream in its own way.
    /// The outcome is `NotSent` if the request had not left, and `Unknown` otherwise.
    pub cancel: Option<&'a CancellationToken>,
    /// The caller's `elicitation` capability as it declared it, such as `{}`. `None` if it cannot be asked.
    /// A 2026-07-28 upstream is told, and asks by ending the request in [`InputRequired`].
    pub elicitation: Option<&'a RawValue>,
    /// Where an earlier upstream's questions go while the request is open. It takes `elicitation` too.
    /// Without either, or if it is unclear whose request a question belongs to, the question is refused.
    pub questions: Option<mpsc::Sender<Question>>,
    /// For the continuation of a request that ended in [`InputRequired`]: the answers, under their keys.
    pub input_responses: Option<&'a RawValue>,
    /// For a continuation: [`InputRequired::request_state`], unchanged.
    pub request_state: Option<&'a RawValue>,
    /// For this request alone, where the transport has headers.
    pub header: Option<&'a (HeaderName, HeaderValue)>,
}

/// An `elicitation/create` request. Dropping it unanswered tells the upstream that the user cancelled.
pub struct Question {
    /// As the upstream sent them.
    pub params: Box<RawValue>,
    /// Takes the caller's JSON-RPC `result`, or its `error` object. Closed once the request is over.
    pub answer: oneshot::Sender<Result<Box<RawValue>, Box<RawValue>>>,
}

#[derive(Debug)]
pub struct UpstreamResult {
    /// Exactly as sent, line breaks included. Only a 2026-07-28 upstream's has a `resultType`.
    pub result: Box<RawValue>,
    pub is_error: bool,
    /// Set if `result` is no final result, but a 2026-07-28 upstream's demand for a continuation.
    pub input_required: Option<InputRequired>,
}

/// The client never continues by itself: the caller repeats the request, with the answers in [`CallOptions`].
#[derive(Debug)]
pub struct InputRequired {
    /// An object of `{method, params}` requests, under keys of the upstream's choice.
    pub input_requests: Option<Box<RawValue>>,
    pub request_state: Option<Box<RawValue>>,
}

/// What an upstream offers besides tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub resources: bool,
    pub prompts: bool,
    pub completions: bool,
    pub subscriptions: bool,
    /// Whether it says when the list changes.
    pub resource_changes: bool,
    pub prompt_changes: bool,
}

impl Capabilities {
    pub const ALL: Self = Self {
        resources: true,
        prompts: true,
        completions: true,
        subscriptions: true,
        resource_changes: true,
        prompt_changes: true,
    };

    pub(super) fn read(declared: &serde_json::Value) -> Self {
        let has = |name: &str| declared[name].is_object();
        Self {
            resources: has("resources"),
            prompts: has("prompts"),
            completions: has("completions"),
            subscriptions: declared["resources"]["subscribe"] == true,
            resource_changes: declared["resources"]["listChanged"] == true,
            prompt_changes: declared["prompts"]["listChanged"] == true,
        }
    }
}

impl UpstreamResult {
    pub(super) fn read(result: Box<RawValue>) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Verdict<'a> {
            is_error: Option<bool>,
            #[serde(borrow)]
            result_type: Option<&'a RawValue>,
            input_requests: Option<&'a RawValue>,
            request_state: Option<&'a RawValue>,
        }
        let outline = json::hollowed(&result, &["content", "structuredContent", "contents", "messages"]);
        let verdict: Verdict =
            message::fields_in(&outline).ok_or(Fault::BadReply("the reply is not an MCP result"))?;
        let input_required = match verdict.result_type.map(RawValue::get) {
            None | Some(r#""complete""#) => None,
            Some(r#""input_required""#) => Some(InputRequired {
                input_requests: verdict.input_requests.map(ToOwned::to_owned),
                request_state: verdict.request_state.map(ToOwned::to_owned),
            }),
            Some(_) => return Err(Fault::BadReply("the result is of a type that the gateway does not know")),
        };
        Ok(Self { is_error: verdict.is_error.unwrap_or(false), input_required, result })
    }
}
