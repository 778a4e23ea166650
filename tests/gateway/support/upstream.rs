//! A scriptable MCP server on loopback, which records every request. It shares no code with the gateway.

mod framing;
mod modern;
mod offers;
mod protocol;
mod script;
mod server;
mod subscriptions;

use std::{collections::HashSet, sync::Arc};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};

pub use script::{Behaviour, Framing, MODERN, Paging, Settings, Tool};

use super::wait;

/// A request as it arrived, whether or not it was then refused.
#[derive(Clone, Debug)]
pub struct Received {
    /// The JSON-RPC method, `response` for an answer to the server's own request, or else the HTTP method.
    pub method: String,
    pub path_and_query: String,
    pub headers: HeaderMap,
    pub body: String,
    pub tool: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    /// Which TCP connection carried it, counted from 0.
    pub connection: usize,
}

#[derive(Default)]
struct State {
    settings: Mutex<Settings>,
    received: Mutex<Vec<Received>>,
    sessions: Mutex<HashSet<String>>,
    streams: Mutex<Vec<mpsc::UnboundedSender<String>>>,
    subscriptions: Mutex<subscriptions::Subscriptions>,
    /// Requests whose connection closed while they were held.
    hung_up: Mutex<usize>,
    held: watch::Sender<HashSet<String>>,
}

/// Dropping it stops the server.
pub struct FixtureUpstream {
    state: Arc<State>,
    server: server::Server,
}

impl FixtureUpstream {
    pub async fn start(tools: impl IntoIterator<Item = Tool>) -> Self {
        let state = Arc::<State>::default();
        state.settings.lock().tools = tools.into_iter().collect();
        Self { server: server::Server::start(Arc::clone(&state)), state }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.server.address())
    }

    /// Changes the tools, or anything else, from the next request on. Clients are not told.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state.settings.lock());
    }

    /// Replaces the tools, and says so on every standing stream.
    pub fn change_tools(&self, tools: impl IntoIterator<Item = Tool>) {
        self.configure(|settings| settings.tools = tools.into_iter().collect());
        self.state.broadcast(protocol::LIST_CHANGED);
    }

    pub fn end_streams(&self) {
        self.state.streams.lock().clear();
        self.state.subscriptions.lock().streams.clear();
    }

    pub fn forget_sessions(&self) {
        self.state.sessions.lock().clear();
        self.state.subscriptions.lock().of_sessions.clear();
        self.end_streams();
    }

    /// Keeps requests for this JSON-RPC method, or calls of this tool, open until `release`.
    pub fn hold(&self, method_or_tool: &str) {
        self.state.held.send_modify(|held| held.extend([method_or_tool.to_owned()]));
    }

    pub fn release(&self) {
        self.state.held.send_modify(HashSet::clear);
    }

    /// Cuts every connection and forgets every session. The port stays reserved, and refuses connections.
    pub async fn stop(&self) {
        self.server.stop().await;
        self.forget_sessions();
    }

    pub async fn restart(&self) {
        self.stop().await;
        self.server.listen(Arc::clone(&self.state));
    }

    /// How many requests the client has cancelled: by a notification or, in the modern era, by hanging up on a held one.
    pub fn cancellations(&self) -> usize {
        let modern = self.state.settings.lock().version == MODERN;
        self.received("notifications/cancelled").len() + if modern { *self.state.hung_up.lock() } else { 0 }
    }

    pub fn open_connections(&self) -> usize {
        self.server.open_connections()
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.received.lock().clone()
    }

    /// The requests so far with this `Received::method`.
    pub fn received(&self, method: &str) -> Vec<Received> {
        self.state.received.lock().iter().filter(|request| request.method == method).cloned().collect()
    }

    pub fn calls(&self) -> Vec<Received> {
        self.received("tools/call")
    }

    /// Waits until at least `count` requests with this method have arrived.
    pub async fn wait_for(&self, method: &str, count: usize) -> Vec<Received> {
        wait::until(&format!("{count} of {method}"), async || self.received(method).len() >= count).await;
        self.received(method)
    }
}

impl State {
    fn broadcast(&self, message: &str) {
        self.streams.lock().retain(|stream| stream.send(message.to_owned()).is_ok());
    }
}
