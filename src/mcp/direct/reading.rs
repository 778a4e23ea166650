//! Resources, prompts and completion, passed through to one server where an admin allows them.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use toolgate_events::{RequestId, activity::ReadKind, now};
use toolgate_projections::{ControlView, authorize_read};

use crate::{
    calls::{Read, Refusal, Reply},
    json,
    mcp::{
        conversation::Conversation,
        relay::{self, Continuation, Failure},
        transport::{Answer, Client, Era, Fields, Request, RpcError},
    },
    upstream::Capabilities,
};

/// How long a handshake waits to learn what the server offers.
const CAPABILITIES_WAIT: Duration = Duration::from_secs(2);
const LEGACY_RESOURCE_NOT_FOUND: i64 = -32002;

pub struct Reading {
    /// Its id in Activity. Listings and completions have none.
    pub recorded_as: Option<RequestId>,
    server: String,
    kind: ReadKind,
    method: &'static str,
    params: Box<RawValue>,
    /// What is read, which a continuation may not change.
    subject: Box<RawValue>,
    continuation: Continuation,
}

#[derive(Deserialize)]
struct Completion {
    #[serde(rename = "ref")]
    reference: Reference,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Reference {
    #[serde(rename = "ref/resource")]
    Resource,
    #[serde(rename = "ref/prompt")]
    Prompt,
}

impl Reading {
    pub fn of(
        server: &str,
        request: &Request,
        fields: Fields,
        continuation: Continuation,
    ) -> Result<Self, RpcError> {
        use ReadKind::{Prompt, Resource};
        let (method, kind, is_recorded) = match request.method.as_str() {
            "resources/list" => ("resources/list", Resource, false),
            "resources/templates/list" => ("resources/templates/list", Resource, false),
            "resources/read" => ("resources/read", Resource, true),
            "prompts/list" => ("prompts/list", Prompt, false),
            "prompts/get" => ("prompts/get", Prompt, true),
            "completion/complete" => match request.params::<Completion>()?.reference {
                Reference::Resource => ("completion/complete", Resource, false),
                Reference::Prompt => ("completion/complete", Prompt, false),
            },
            other => return Err(RpcError::method_not_found(other)),
        };
        let params: Box<RawValue> = request.params()?;
        if !params.get().starts_with('{') {
            return Err(RpcError::invalid_params("params must be an object"));
        }
        let subject = json::raw(&(fields.name, fields.uri, fields.arguments));
        let recorded_as = is_recorded.then(RequestId::generate);
        Ok(Self { recorded_as, server: server.into(), kind, method, params, subject, continuation })
    }
}

impl Conversation {
    pub(in crate::mcp) fn reader<'a>(&'a self, reading: &'a Reading) -> Read<'a> {
        let Reading { server, kind, method, params, subject, .. } = reading;
        let (gateway, actor, session) = (&*self.gateway, self.actor, self.session.as_ref());
        Read { gateway, actor, session, server, kind: *kind, method, params, subject }
    }

    /// The capabilities that the admin allows and the server has. One that does not answer is taken to have all.
    pub(super) async fn readable(&self, view: &ControlView, server: &str) -> Capabilities {
        let permit = |kind| authorize_read(view, self.actor.token, server, kind, now()).ok();
        let (resources, prompts) = (permit(ReadKind::Resource), permit(ReadKind::Prompt));
        let Some(either) = resources.or(prompts) else { return Capabilities::default() };
        let asked = tokio::time::timeout(CAPABILITIES_WAIT, self.gateway.catalog.capabilities(either)).await;
        let has = asked.ok().flatten().unwrap_or(Capabilities::ALL);
        let (resources, prompts) = (resources.is_some(), prompts.is_some());
        Capabilities {
            resources: has.resources && resources,
            subscriptions: has.subscriptions && resources,
            resource_changes: has.resource_changes && resources,
            prompts: has.prompts && prompts,
            prompt_changes: has.prompt_changes && prompts,
            completions: has.completions,
        }
    }

    pub(in crate::mcp) async fn declare(&self, view: &ControlView, server: &str, declared: &mut Value) {
        let offered = self.readable(view, server).await;
        if offered.resources {
            declared["resources"] =
                json!({"subscribe": offered.subscriptions, "listChanged": offered.resource_changes});
        }
        if offered.prompts {
            declared["prompts"] = json!({"listChanged": offered.prompt_changes});
        }
        if offered.completions {
            declared["completions"] = json!({});
        }
    }

    pub(in crate::mcp) async fn read_through(&self, mut reading: Reading, client: &Client) -> Answer {
        let continuation = std::mem::take(&mut reading.continuation);
        let read = self.reader(&reading);
        let outcome = match reading.recorded_as {
            Some(request_id) => relay::carry(&read, request_id, continuation, client).await,
            None => match read.browse(&client.cancelled).await {
                Ok(Reply::Complete(result)) => Ok(result),
                Ok(Reply::Error(said)) => Err(Failure::Upstream(said)),
                Ok(Reply::InputRequired(_)) => return Err(RpcError::internal("the server asked for input")),
                Err(refusal) => Err(Failure::Refused(refusal)),
            },
        };
        outcome.map_err(|failure| match failure {
            Failure::Refused(refusal) => refused(refusal),
            Failure::Upstream(said) => upstream_error(&said, client.era),
        })
    }
}

pub(super) fn refused(refusal: Refusal) -> RpcError {
    if refusal.is_not_allowed() {
        RpcError::new(RpcError::METHOD_NOT_FOUND, refusal)
    } else if refusal.is_invalid_continuation() {
        RpcError::invalid_params(refusal)
    } else {
        RpcError { data: Some(json::raw(&refusal)), ..RpcError::internal(refusal) }
    }
}

pub(super) fn upstream_error(said: &RawValue, era: Era) -> RpcError {
    let Ok(error) = serde_json::from_str::<RpcError>(said.get()) else {
        return RpcError::internal("the server answered with an unreadable error");
    };
    let code = match error.code {
        LEGACY_RESOURCE_NOT_FOUND if era == Era::Modern => RpcError::INVALID_PARAMS,
        // These are about our request to the server, not the client's to us.
        RpcError::HEADER_MISMATCH | RpcError::UNSUPPORTED_VERSION => RpcError::INTERNAL,
        code => code,
    };
    RpcError { code, ..error }
}
