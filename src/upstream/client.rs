//! What the rest of the program asks of an upstream: its tools, and calls to them.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use anyhow::Context;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use super::{
    CallOptions, Capabilities, Target, UpstreamResult,
    error::{Fault, UpstreamError},
    http::Transport,
    keeper::Keeper,
    listing,
    message::Request,
    network::Network,
    session::next_id,
};
use crate::json;

const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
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
}

impl Connector {
    pub fn new(limits: UpstreamLimits) -> anyhow::Result<Self> {
        // Connecting gives up before the call does, which proves that the call was not sent.
        let network = Network::new(MAX_CONNECT_TIME.min(limits.call_timeout / 2));
        Ok(Self { network: network.context("could not set up TLS for upstream servers")?, limits })
    }

    /// Nothing is sent until the upstream is first used.
    pub fn connect(&self, target: Target) -> Upstream {
        let endpoint = match target {
            Target::Http(endpoint) | Target::Sse(endpoint) => endpoint,
            Target::Stdio(_) => {
                super::Endpoint { url: "stdio:".parse().expect("a URL"), headers: Default::default() }
            }
        };
        let client = self.network.client_for(&endpoint.url).clone();
        let transport = Transport { client, endpoint, max_message_bytes: self.limits.max_result_bytes };
        Upstream { keeper: Keeper::new(transport, self.limits.list_timeout), limits: self.limits }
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
        _input_schema: &RawValue,
        arguments: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let name = json::raw(&name);
        self.send("tools/call", &[r#""name":"#, name.get(), r#","arguments":"#, arguments.get()], options)
            .await
    }

    /// Sends a `resources/*`, `prompts/*` or `completion/complete` request at most once.
    /// Of the object `params`, `_meta`, `inputResponses` and `requestState` are left out: `options` decides those.
    pub async fn request(
        &self,
        method: &'static str,
        params: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        self.send(method, &[&params.get()[1..params.get().len() - 1]], options).await
    }

    /// What the server declared. This opens the session if there is none.
    pub async fn capabilities(&self) -> Result<Capabilities, UpstreamError> {
        Ok(self.keeper.get().await?.capabilities.get().copied().unwrap_or_default())
    }

    async fn send(
        &self,
        method: &str,
        fields: &[&str],
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let progress = options.progress;
        let deadline = Instant::now() + self.limits.call_timeout;
        let timed_out = |_| UpstreamError::from(Fault::TimedOut(self.limits.call_timeout));
        let session = match self.keeper.live() {
            Some(session) => session,
            None => timeout_at(deadline, self.keeper.get())
                .await
                .map_err(|elapsed| timed_out(elapsed).before_sending())??,
        };
        let id = next_id();
        let following = progress.map(|reader| self.keeper.inbox.follow(id, reader));
        let meta = following.as_ref().map(|_| format!(r#","_meta":{{"progressToken":{id}}}"#));
        let meta = meta.unwrap_or_default();
        let params = [&["{"], fields, &[&meta, "}"]].concat();
        let answer = timeout_at(deadline, session.ask(Request::new(id, method, &params))).await;
        let result = answer.map_err(timed_out)??;
        if result.get().len() > self.limits.max_result_bytes {
            return Err(Fault::TooLarge(self.limits.max_result_bytes).into());
        }
        Ok(UpstreamResult::read(result)?)
    }

    /// Fires when the server says that its tools changed, and when we may have missed it saying so.
    pub fn tool_changes(&self) -> watch::Receiver<()> {
        self.keeper.inbox.tool_changes.subscribe()
    }

    /// Ends the session now, which may cut off open calls. Later calls are not sent.
    pub async fn close(&self) {
        if let Some(ending) = self.keeper.close().and_then(|session| session.link.end()) {
            ending.await;
        }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.keeper.close();
    }
}
