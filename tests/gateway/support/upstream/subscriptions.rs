//! The fixture's resource subscriptions, in both eras. It takes any URI of the scheme `fixture`.

use std::collections::BTreeSet;

use axum::response::Response;
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{FixtureUpstream, Received, State, framing, protocol::header};

#[derive(Default)]
pub struct Subscriptions {
    pub of_sessions: BTreeSet<String>,
    pub streams: Vec<Listener>,
}

pub struct Listener {
    uris: Vec<String>,
    credential: String,
    stream: mpsc::UnboundedSender<String>,
}

impl FixtureUpstream {
    /// The URIs that are subscribed to now, in order.
    pub fn subscribed(&self) -> Vec<String> {
        let all = self.state.subscriptions.lock();
        let listened = all.streams.iter().filter(|open| !open.stream.is_closed()).flat_map(|open| &open.uris);
        all.of_sessions.iter().chain(listened).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Tells those who subscribed to this resource, or to one that holds it.
    pub fn update(&self, uri: &str) {
        self.update_for("", uri);
    }

    /// In the modern era, tells only those whose credential ends in `token`.
    pub fn update_for(&self, token: &str, uri: &str) {
        let notice = notification("notifications/resources/updated", json!({"uri": uri}));
        let (all, holds) = (self.state.subscriptions.lock(), |whole: &String| uri.starts_with(whole));
        if all.of_sessions.iter().any(holds) {
            self.state.broadcast(&notice);
        }
        for open in
            all.streams.iter().filter(|open| open.credential.ends_with(token) && open.uris.iter().any(holds))
        {
            drop(open.stream.send(notice.clone()));
        }
    }

    /// Sends a notification on every standing stream.
    pub fn notify(&self, method: &str) {
        self.state.broadcast(&notification(method, json!({})));
    }
}

/// Whether the legacy request names a resource of ours.
pub fn change(state: &State, request: &Received) -> bool {
    let message: Value = request.body.parse().unwrap();
    let uri = message["params"]["uri"].as_str().unwrap();
    let (is_ours, mut all) = (uri.starts_with("fixture:"), state.subscriptions.lock());
    if is_ours && request.method == "resources/subscribe" {
        all.of_sessions.insert(uri.into());
    } else {
        all.of_sessions.remove(uri);
    }
    is_ours
}

/// The stream for a request that names resources.
pub fn listen(state: &State, request: &Received) -> Option<Response> {
    let message: Value = request.body.parse().unwrap();
    let filter = &message["params"]["notifications"];
    let uris = serde_json::from_value(filter["resourceSubscriptions"].clone()).ok()?;
    let credential = header(request, "authorization").unwrap_or_default().into();
    let (sender, mut messages) = mpsc::unbounded_channel();
    let params =
        json!({"notifications": filter, "_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}});
    sender.send(notification("notifications/subscriptions/acknowledged", params)).unwrap();
    state.subscriptions.lock().streams.push(Listener { uris, credential, stream: sender });
    Some(framing::events(stream::poll_fn(move |context| messages.poll_recv(context))))
}

fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}
