//! Keeps a session subscribed to exactly the resources that have subscribers, in its era's way.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::OptionFuture;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{ERRAND_TIMEOUT, Session};
use crate::upstream::{
    backoff::Backoff,
    error::{Fault, UpstreamError},
    http::Reply,
    message,
    request::{Era, Request},
    subscriptions::Verdict,
};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// How long a replaced stream is still read, for what was under way on it.
const OVERLAP: Duration = Duration::from_millis(100);
const DECLINED: Fault = Fault::Unsendable("the server declined the subscription");

type Uris = BTreeSet<Arc<str>>;

/// An open `subscriptions/listen` request. Dropping it ends that.
struct Listening {
    session: Arc<Session>,
    id: u64,
    /// Ends when the server ends the request.
    reader: Option<AbortOnDropHandle<()>>,
    asked: Uris,
    honoured: Uris,
}

impl Session {
    /// Never returns.
    pub async fn keep_subscribed(self: &Arc<Self>) {
        let mut backoff = Backoff::up_to(MAX_RETRY_DELAY);
        let (mut held, mut listening) = (BTreeMap::new(), None);
        loop {
            let wanted = self.inbox.subscriptions.resources();
            let is_done = match self.era() {
                Era::Legacy => self.subscribe_each(wanted, &mut held).await,
                Era::Modern => self.listen_to_all(wanted, &mut listening).await,
            };
            let reader = listening.as_mut().and_then(|open: &mut Listening| open.reader.as_mut());
            tokio::select! {
                () = self.inbox.subscriptions.changed.notified() => {}
                () = backoff.wait(), if !is_done => {}
                Some(_) = OptionFuture::from(reader) => {
                    listening = None;
                    backoff.wait().await;
                }
            }
        }
    }

    /// `held` has each resource that was asked for, and whether the server agreed.
    async fn subscribe_each(self: &Arc<Self>, wanted: Uris, held: &mut BTreeMap<Arc<str>, bool>) -> bool {
        let errand = |method, uri: &str| {
            in_time(self.ask(Request::plain(Era::Legacy, method, &format!(r#""uri":{}"#, json!(uri)))))
        };
        for uri in Vec::from_iter(held.keys().filter(|uri| !wanted.contains(*uri)).cloned()) {
            held.remove(&uri);
            // If this fails, the server sends notices that reach nobody.
            drop(errand("resources/unsubscribe", &uri).await);
        }
        for uri in wanted {
            let anew = held.get(&uri) != Some(&true);
            let verdict = if anew { errand("resources/subscribe", &uri).await.map(drop) } else { Ok(()) };
            held.insert(uri.clone(), verdict.is_ok());
            self.settle(&uri, verdict, anew);
        }
        held.values().all(|agreed| *agreed)
    }

    /// A request's resources are fixed, so each change takes a new one.
    async fn listen_to_all(self: &Arc<Self>, wanted: Uris, listening: &mut Option<Listening>) -> bool {
        let before = listening.as_ref().map(|open| open.honoured.clone()).unwrap_or_default();
        let (mut replaced, mut failure) = (None, None);
        if wanted.is_empty() {
            *listening = None;
        } else if listening.as_ref().is_none_or(|open| open.asked != wanted) {
            match in_time(self.listen_to(wanted.clone())).await {
                Ok(opened) => replaced = listening.replace(opened),
                Err(error) => failure = Some(error),
            }
        }
        for uri in &wanted {
            let is_heard = listening.as_ref().is_some_and(|open| open.honoured.contains(uri));
            let verdict = if is_heard { Ok(()) } else { Err(failure.clone().unwrap_or(DECLINED.into())) };
            self.settle(uri, verdict, !before.contains(uri));
        }
        if replaced.is_some() {
            sleep(OVERLAP).await;
        }
        failure.is_none()
    }

    async fn listen_to(self: &Arc<Self>, asked: Uris) -> Result<Listening, UpstreamError> {
        let uris = Vec::from_iter(asked.iter().map(|uri| &**uri));
        let filter = format!(r#""notifications":{}"#, json!({"resourceSubscriptions": uris}));
        let Request { id, body, headers } = Request::plain(Era::Modern, "subscriptions/listen", &filter);
        let mut open = Listening { session: self.clone(), id, reader: None, asked, honoured: Uris::new() };
        let (session, acknowledgement) = (self.clone(), self.awaited.expect(id)?);
        match self.wire.send(body, headers).await {
            Ok(Some(Reply::Stream(mut events))) => {
                let reading = tokio::spawn(async move { session.attend(&mut events, None).await });
                open.reader = Some(AbortOnDropHandle::new(reading));
            }
            Ok(Some(whole)) => return Err(self.read(whole, id).await.err().unwrap_or(DECLINED.into())),
            Ok(None) => {}
            Err(refusal) => return Err(self.refused(refusal, id).await),
        }
        let agreed: Value = message::fields(&acknowledgement.answer().await?).unwrap_or_default();
        let honoured = agreed["notifications"]["resourceSubscriptions"].as_array().into_iter().flatten();
        open.honoured = honoured.filter_map(|uri| open.asked.get(uri.as_str()?).cloned()).collect();
        open.reader.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(self.clone().await_end(id))));
        Ok(open)
    }

    /// A request without a stream of its own ends with its answer.
    async fn await_end(self: Arc<Self>, id: u64) {
        if let Ok(end) = self.awaited.expect(id) {
            drop(end.answer().await);
        }
    }

    /// Hands the acknowledgement of a `subscriptions/listen` request to whoever waits for it.
    pub(super) fn acknowledged(&self, params: &RawValue) -> Option<()> {
        let fields: Value = message::fields(params)?;
        let id = crate::json::raw(&fields["_meta"]["io.modelcontextprotocol/subscriptionId"]);
        self.awaited.take(message::our_id(&id)?)?.send(Ok(params.to_owned())).ok()
    }

    /// What failed with a session that is over is left to the next.
    fn settle(&self, uri: &Arc<str>, verdict: Verdict, anew: bool) {
        if !self.is_over() {
            self.inbox.subscriptions.settle(uri, verdict, anew);
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        if !self.session.is_over() {
            self.session.cancel(self.id);
        }
    }
}

async fn in_time<T>(errand: impl Future<Output = Result<T, UpstreamError>>) -> Result<T, UpstreamError> {
    timeout(ERRAND_TIMEOUT, errand).await.map_err(|_| Fault::TimedOut(ERRAND_TIMEOUT))?
}
