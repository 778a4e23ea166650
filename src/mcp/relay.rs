//! Carries progress, cancellation and elicitation between a client and an upstream, whatever their eras.

use futures_util::future::OptionFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use toolgate_events::RequestId;

use super::{
    protocol::refusal_result,
    transport::{Answer, Client, Era, Fields, RpcError},
};
use crate::{
    calls::{Errand, InputRequired, Refusal, Reply},
    json::{self, Object},
    upstream::{CallOptions, Progress, Question},
};

const ELICIT: &str = "elicitation/create";
/// What an upstream has sent that is not passed on yet. Beyond this, progress is dropped.
const BACKLOG: usize = 256;

/// What a request carries back to a server that asked for input. Empty in a first request.
#[derive(Default)]
pub struct Continuation {
    responses: Option<Box<RawValue>>,
    state: Option<Box<RawValue>>,
}

/// Why there is no result.
pub enum Failure {
    Refused(Refusal),
    /// The upstream's JSON-RPC error.
    Upstream(Box<RawValue>),
}

#[derive(Deserialize)]
struct InputRequest<'a> {
    method: String,
    #[serde(borrow)]
    params: &'a RawValue,
}

impl Continuation {
    pub fn take_from(fields: &mut Fields) -> Result<Self, RpcError> {
        let (responses, state) = (fields.input_responses.take(), fields.request_state.take());
        if responses.as_ref().is_some_and(|responses| !responses.get().starts_with('{')) {
            return Err(RpcError::invalid_params("inputResponses must be an object"));
        }
        Ok(Self { responses, state })
    }
}

/// A modern client continues by itself. For a legacy one we do, and only with its answers in hand.
pub async fn carry(
    errand: &impl Errand,
    mut request_id: RequestId,
    mut continuation: Continuation,
    client: &Client,
) -> Result<Box<RawValue>, Failure> {
    loop {
        let needed =
            match attempt(errand, request_id, &continuation, client).await.map_err(Failure::Refused)? {
                Reply::Complete(result) => return Ok(result),
                Reply::Error(error) => return Err(Failure::Upstream(error)),
                Reply::InputRequired(needed) => needed,
            };
        let unanswered = || Failure::Refused(Refusal::input_required());
        let questions = questions(&needed, client).ok_or_else(unanswered)?;
        if client.era == Era::Modern {
            return Ok(input_required_result(&needed));
        }
        let asking = tokio::time::timeout(needed.patience, ask_all(questions, client));
        let responses = Box::pin(asking).await.ok().flatten().ok_or_else(unanswered)?;
        continuation = Continuation { responses: Some(responses), state: Some(needed.state) };
        request_id = RequestId::generate();
    }
}

/// What a model can act on is a result. What only its client can act on is a JSON-RPC error.
pub fn tool_answer(outcome: Result<Box<RawValue>, Failure>, era: Era) -> Answer {
    match outcome {
        Ok(result) => Ok(result),
        Err(Failure::Refused(refusal)) if refusal.is_invalid_continuation() => {
            Err(RpcError::invalid_params(refusal))
        }
        Err(Failure::Refused(refusal)) => Ok(refusal_result(&refusal)),
        Err(Failure::Upstream(said)) => match serde_json::from_str::<RpcError>(said.get()) {
            Ok(error) if era == Era::Modern && error.code == RpcError::MISSING_CAPABILITY => Err(error),
            _ => Ok(refusal_result(&Refusal::upstream_error(&said))),
        },
    }
}

async fn attempt(
    errand: &impl Errand,
    request_id: RequestId,
    continuation: &Continuation,
    client: &Client,
) -> Result<Reply, Refusal> {
    let can_be_asked = client.era == Era::Legacy && client.elicitation.is_some();
    let (progress, reports) = client.progress_token.is_some().then(|| mpsc::channel(BACKLOG)).unzip();
    let (questions, asked) = can_be_asked.then(|| mpsc::channel(BACKLOG)).unzip();
    let options = CallOptions {
        progress,
        questions,
        cancel: Some(&client.cancelled),
        trace_parent: client.trace_parent,
        elicitation: client.elicitation.as_deref(),
        input_responses: continuation.responses.as_deref(),
        request_state: continuation.state.as_deref(),
        header: None,
    };
    let reporting =
        reports.zip(client.progress_token.as_deref()).map(|(reports, token)| report(reports, token, client));
    let asking = asked.map(|asked| Box::pin(pass_questions(asked, errand, client)));
    tokio::join!(errand.run(request_id, options), OptionFuture::from(reporting), OptionFuture::from(asking)).0
}

async fn report(mut reports: mpsc::Receiver<Progress>, token: &RawValue, client: &Client) {
    while let Some(progress) = reports.recv().await {
        client.notify("notifications/progress", &progress.params(token));
    }
}

/// A legacy upstream asks while the call is open. An answer leaves only if the call would still be allowed.
async fn pass_questions(mut asked: mpsc::Receiver<Question>, errand: &impl Errand, client: &Client) {
    while let Some(Question { params, mut answer }) = asked.recv().await {
        let reply = tokio::select! {
            reply = client.ask(ELICIT, &params) => reply,
            () = answer.closed() => None,
        };
        if let Some(reply) = reply.filter(|_| errand.is_still_allowed()) {
            drop(answer.send(reply));
        }
    }
}

/// Each question under its key. `None` if the server asks for anything but elicitation, or asks a client
/// that takes no questions.
fn questions<'a>(needed: &'a InputRequired, client: &Client) -> Option<Vec<(String, &'a RawValue)>> {
    let Object(requests) = needed.requests.as_deref().map_or(Some(Object::default()), Object::of)?;
    let question = |(key, request): (String, &'a RawValue)| {
        let InputRequest { method, params } = serde_json::from_str(request.get()).ok()?;
        (method == ELICIT && client.elicitation.is_some()).then_some((key, params))
    };
    requests.into_iter().map(question).collect()
}

async fn ask_all(questions: Vec<(String, &RawValue)>, client: &Client) -> Option<Box<RawValue>> {
    let mut answers = std::collections::BTreeMap::new();
    for (key, params) in questions {
        answers.insert(key, client.ask(ELICIT, params).await?.ok()?);
    }
    // With no answer to carry, going on would be a resend of our own making.
    (!answers.is_empty()).then(|| json::raw(&answers))
}

fn input_required_result(needed: &InputRequired) -> Box<RawValue> {
    #[derive(Serialize)]
    #[serde(tag = "resultType", rename = "input_required", rename_all = "camelCase")]
    struct Demand<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        input_requests: Option<&'a RawValue>,
        request_state: &'a RawValue,
    }
    json::raw(&Demand { input_requests: needed.requests.as_deref(), request_state: &needed.state })
}
