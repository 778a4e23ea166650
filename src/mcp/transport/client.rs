//! The client of one open request: what it can be told and asked, and whether it has given up.

use std::{borrow::Cow, sync::Arc};

use dashmap::DashMap;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Era, Transport,
    era::Meta,
    jsonrpc::{self, Reply, Signal},
    session::Session,
};
use crate::{json, telemetry::TraceParent};

/// Messages that a slow client has not read yet. Beyond this, notifications are dropped.
const BACKLOG: usize = 256;

/// A session, and a JSON-RPC id within it. So no client's message reaches another's request.
type Key = (Uuid, Box<str>);

/// What a legacy client can reach with a later POST.
#[derive(Default)]
pub(super) struct Waiting {
    requests: DashMap<Key, CancellationToken>,
    questions: DashMap<Key, oneshot::Sender<Reply>>,
}

impl Waiting {
    pub fn deliver(&self, session: Uuid, signal: Signal) -> Option<Signal> {
        match signal {
            Signal::Cancel(id) => match self.requests.get(&(session, id.get().into())) {
                Some(cancel) => cancel.cancel(),
                None => return Some(Signal::Cancel(id)),
            },
            Signal::Reply(id, reply) => match self.questions.remove(&(session, id.get().into())) {
                Some((_, asker)) => drop(asker.send(reply)),
                None => return Some(Signal::Reply(id, reply)),
            },
        }
        None
    }
}

pub struct Client {
    pub era: Era,
    /// Fires on a legacy client's `notifications/cancelled`, and when a modern one hangs up.
    pub cancelled: CancellationToken,
    /// Its `elicitation` capability, if a question can reach it.
    pub elicitation: Option<Cow<'static, RawValue>>,
    /// Set if it wants progress, and progress can reach it.
    pub progress_token: Option<Box<RawValue>>,
    pub trace_parent: Option<TraceParent>,
    messages: Option<mpsc::Sender<String>>,
    key: Option<Key>,
    transport: Arc<Transport>,
}

impl Client {
    /// Also returns the messages for it, if there can be any before the answer.
    pub(super) fn new(
        transport: &Arc<Transport>,
        era: Era,
        session: Option<Session>,
        id: &RawValue,
        meta: Meta,
        takes_events: bool,
    ) -> (Self, Option<mpsc::Receiver<String>>) {
        let trace_parent = meta.traceparent.and_then(|text| TraceParent::parse(text.get().trim_matches('"')));
        let progress_token = meta.progress_token.filter(|_| takes_events);
        let asked_in_stream = session.filter(|_| takes_events).and_then(Session::elicitation);
        let elicitation = match era {
            Era::Legacy => asked_in_stream.map(Cow::Borrowed),
            Era::Modern => meta.capabilities.and_then(|declared| declared.elicitation).map(Cow::Owned),
        };
        let (messages, receiver) =
            (progress_token.is_some() || asked_in_stream.is_some()).then(|| mpsc::channel(BACKLOG)).unzip();
        let (cancelled, key) =
            (CancellationToken::new(), session.map(|session| (session.id, Box::from(id.get()))));
        if let Some(key) = &key {
            transport.waiting.requests.insert(key.clone(), cancelled.clone());
        }
        let transport = transport.clone();
        (
            Self { era, cancelled, elicitation, progress_token, trace_parent, messages, key, transport },
            receiver,
        )
    }

    pub fn notify(&self, method: &'static str, params: &RawValue) {
        if let Some(messages) = &self.messages {
            drop(messages.try_send(jsonrpc::notification(method, params)));
        }
    }

    /// Asks a legacy client. `None` if it gives up or hangs up, or if a shutdown leaves it no way to answer.
    pub async fn ask(&self, method: &'static str, params: &RawValue) -> Option<Reply> {
        let (messages, id) = (self.messages.as_ref()?, json::raw(&Uuid::new_v4()));
        let question = Asked { client: self, key: (self.key.as_ref()?.0, id.get().into()) };
        let (sender, reply) = oneshot::channel();
        self.transport.waiting.questions.insert(question.key.clone(), sender);
        let exchange = async {
            messages.send(jsonrpc::request(&id, method, params)).await.ok()?;
            reply.await.ok()
        };
        tokio::select! {
            biased;
            reply = exchange => reply,
            () = messages.closed() => None,
            () = self.cancelled.cancelled() => None,
            () = self.transport.work.closing() => None,
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(key) = &self.key {
            // A careless client may have used the id again meanwhile.
            self.transport.waiting.requests.remove_if(key, |_, token| *token == self.cancelled);
        }
    }
}

/// Withdraws a question that nobody waits for any more, so that the client can close its dialog.
struct Asked<'a> {
    client: &'a Client,
    key: Key,
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if self.client.transport.waiting.questions.remove(&self.key).is_some()
            && let Ok(params) = RawValue::from_string(format!(r#"{{"requestId":{}}}"#, self.key.1))
        {
            self.client.notify("notifications/cancelled", &params);
        }
    }
}
