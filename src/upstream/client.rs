//! What the rest of the program asks of an upstream: its tools, calls to them, and other requests.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use anyhow::Context;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    CallOptions, Capabilities, Endpoint, Mailbox, Outcome, Subscription, Target, Topic, UpstreamResult,
    error::{Fault, UpstreamError},
    http::{Poster, Transport},
    keeper::Keeper,
    listing, message,
    network::Network,
    request::{Draft, Era, Request},
    session::{Opener, Way},
};
use crate::json;

pub(super) const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a listing waits for the standing stream. Some servers send its headers only with its first event.
const MAX_STREAM_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct UpstreamLimits {
    /// For one result, and for all pages of a listing together.
    pub max_result_bytes: usize,
    pub max_tools: usize,
    pub call_timeout: Duration,
    /// For a handshake and a listing together.
    pub list_timeout: Duration,
}

/// Makes upstreams that share connection pools.
#[derive(Clone)]
pub struct Connector {
    network: Network,
    limits: UpstreamLimits,
    prefers_sessions: bool,
}

impl Connector {
    pub fn new(limits: UpstreamLimits) -> anyhow::Result<Self> {
        // Connecting gives up before the call does, which proves that the call was not sent.
        let network = Network::new(MAX_CONNECT_TIME.min(limits.call_timeout / 2));
        Ok(Self {
            network: network.context("could not set up TLS for upstream servers")?,
            limits,
            prefers_sessions: false,
        })
    }

    /// With a server of both eras, its upstreams choose the one that has sessions.
    pub fn preferring_sessions(self) -> Self {
        Self { prefers_sessions: true, ..self }
    }

    /// For plain requests, over the same connections.
    pub fn poster(&self) -> Poster {
        Poster { network: self.network.clone(), limits: self.limits }
    }

    /// Nothing is sent until the upstream is first used.
    pub fn connect(&self, target: Target) -> Upstream {
        let transport = |endpoint: Endpoint| Transport {
            network: self.network.clone(),
            endpoint,
            max_message_bytes: self.limits.max_result_bytes,
        };
        let way = match target {
            Target::Http(endpoint) => Way::Http(transport(endpoint)),
            Target::Sse(endpoint) => Way::Sse(transport(endpoint)),
            Target::Stdio(program) => Way::Stdio(program),
        };
        let opener =
            Opener { way, inbox: Arc::default(), limits: self.limits, legacy: self.prefers_sessions.into() };
        Upstream { keeper: Keeper::new(opener), limits: self.limits }
    }
}

/// One server under one credential. Dropping it stops its background work and ends its session.
pub struct Upstream {
    keeper: Arc<Keeper>,
    limits: UpstreamLimits,
}

impl Upstream {
    pub async fn list_tools(&self) -> Result<Vec<Box<RawValue>>, UpstreamError> {
        let listing = async {
            match self.list_once().await {
                Err(error) if matches!(error.fault, Fault::SessionForgotten) => self.list_once().await,
                listed => listed,
            }
        };
        let limit = self.limits.list_timeout;
        timeout(limit, Box::pin(listing)).await.map_err(|_| Fault::TimedOut(limit))?
    }

    async fn list_once(&self) -> Result<Vec<Box<RawValue>>, UpstreamError> {
        let session = self.keeper.get().await?;
        // A change between the listing and the opening of the stream would go unnoticed.
        let wait = MAX_STREAM_WAIT.min(self.limits.list_timeout / 4);
        if timeout(wait, session.watched.cancelled()).await.is_err() {
            session.unheard.store(true, SeqCst);
        }
        listing::all_tools(&session, self.limits).await
    }

    /// Sends the call at most once. `input_schema` says which arguments also travel as headers.
    pub async fn call_tool(
        &self,
        name: &str,
        input_schema: &RawValue,
        arguments: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let quoted = json::raw(&name);
        let members = &[r#""name":"#, quoted.get(), r#","arguments":"#, arguments.get()];
        let input = Some((input_schema, arguments));
        self.send(Draft { method: "tools/call", members, name: Some(name), input }, options).await
    }

    /// Sends a `resources/*`, `prompts/*` or `completion/complete` request at most once.
    /// Of the object `params`, `_meta`, `inputResponses` and `requestState` are left out: `options` decides those.
    pub async fn request(
        &self,
        method: &'static str,
        params: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let mut given: BTreeMap<String, &RawValue> =
            message::fields(params).ok_or(Fault::Unsendable("the parameters are not a JSON object"))?;
        given.retain(|name, _| !matches!(name.as_str(), "_meta" | "inputResponses" | "requestState"));
        let name = given.get(if method == "prompts/get" { "name" } else { "uri" });
        let name = name.and_then(|name| serde_json::from_str::<String>(name.get()).ok());
        let object = json::raw(&given);
        let members = &[&object.get()[1..object.get().len() - 1]];
        self.send(Draft { method, members, name: name.as_deref(), input: None }, options).await
    }

    /// What the server declared. This opens the session if there is none.
    pub async fn capabilities(&self) -> Result<Capabilities, UpstreamError> {
        Ok(self.keeper.get().await?.capabilities())
    }

    async fn send(
        &self,
        draft: Draft<'_>,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let (limit, cancel) = (self.limits.call_timeout, options.cancel);
        let mut interruption = pin!(async move {
            match cancel {
                Some(cancel) if timeout(limit, cancel.cancelled()).await.is_ok() => return Fault::Cancelled,
                Some(_) => {}
                None => sleep(limit).await,
            }
            Fault::TimedOut(limit)
        });
        let session = match self.keeper.live() {
            Some(session) if !cancel.is_some_and(CancellationToken::is_cancelled) => session,
            _ => tokio::select! {
                biased;
                fault = &mut interruption => return Err(UpstreamError::from(fault).before_sending()),
                session = self.keeper.get() => session?,
            },
        };
        // A legacy server would take a continuation for a new request, and act twice.
        if session.era() == Era::Legacy && options.input_responses.or(options.request_state).is_some() {
            return Err(Fault::Unsendable("the server has asked for no input that this could answer").into());
        }
        let request = Request::new(session.era(), &draft, &options);
        let (id, open) = (request.id, self.keeper.inbox().open(request.id, options, limit));
        let answer = tokio::select! {
            biased;
            answer = session.ask(request) => answer,
            fault = interruption => {
                session.cancel(id);
                Err(fault.into())
            }
        };
        if session.is_over() || !answer.as_ref().is_err_and(|error| error.outcome() == Outcome::Unknown) {
            open.settle();
        }
        let result = answer?;
        if result.get().len() > self.limits.max_result_bytes {
            return Err(Fault::TooLarge(self.limits.max_result_bytes).into());
        }
        Ok(UpstreamResult::read(result)?)
    }

    /// Fires when the server says that its tools changed, and when we may have missed it saying so.
    pub fn tool_changes(&self) -> watch::Receiver<()> {
        self.keeper.inbox().tool_changes.subscribe()
    }

    /// Has changes of `topic` posted to `mailbox`, across sessions. For a resource, the server must agree first.
    pub async fn subscribe(
        &self,
        topic: Topic,
        mailbox: Arc<Mailbox>,
    ) -> Result<Subscription, UpstreamError> {
        let is_resource = matches!(topic, Topic::Resource(_));
        if is_resource && !self.capabilities().await?.subscriptions {
            return Err(Fault::Unsendable("the server offers no subscriptions").into());
        }
        let mut subscription =
            self.keeper.inbox().subscriptions.join(topic, mailbox, self.keeper.closed.clone())?;
        if is_resource {
            let limit = self.limits.list_timeout;
            timeout(limit, subscription.accepted()).await.map_err(|_| Fault::TimedOut(limit))??;
        }
        Ok(subscription)
    }

    /// Ends the session now, which may cut off open calls. Later calls are not sent.
    pub async fn close(&self) {
        if let Some(session) = self.keeper.close() {
            session.end().await;
        }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.keeper.close();
    }
}
