//! Reads what the server sends in a session: answers, notifications and requests of its own.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::FutureExt;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Answer, ERRAND_TIMEOUT, Session,
    wire::{Feed, Wire},
};
use crate::upstream::{
    error::{Fault, UpstreamError},
    http::{Events, Reply},
    inbox::Asked,
    message::{METHOD_NOT_FOUND, Message, our_id},
    request::Era,
};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(100);

impl Session {
    pub(super) async fn read(self: &Arc<Self>, reply: Reply, id: u64) -> Answer {
        match reply {
            Reply::Whole(text) => self
                .receive(&text, Some(id))
                .await?
                .ok_or_else(|| Fault::BadReply("the reply does not answer the request").into()),
            Reply::Stream(events) => Box::pin(self.read_stream(*events, id)).await,
        }
    }

    async fn read_stream(self: &Arc<Self>, mut events: Events, id: u64) -> Answer {
        loop {
            let Some(text) = events.next().await? else {
                events = self.resume(events).await.ok_or(Fault::ConnectionLost)?;
                continue;
            };
            if let Some(answer) = self.receive(text.as_bytes(), Some(id)).await.transpose() {
                self.drain(events, id);
                return answer;
            }
        }
    }

    /// A server may end a reply's stream early and have us fetch the rest. The request is not repeated.
    async fn resume(&self, Events { last_id, retry, .. }: Events) -> Option<Events> {
        let (Some(last_id), Era::Legacy, Wire::Http(link)) = (last_id, self.era(), &self.wire) else {
            return None;
        };
        sleep(retry.unwrap_or_default().max(MIN_RESUME_DELAY)).await;
        let mut events = link.listen(Some(&last_id)).await.ok()?;
        (events.last_id, events.retry) = (Some(last_id), retry);
        Some(events)
    }

    /// Reads a reply to its end without holding up the caller, since only then is its connection used again.
    fn drain(self: &Arc<Self>, mut events: Events, id: u64) {
        let first = match events.next().now_or_never() {
            Some(Ok(None) | Err(_)) => return,
            Some(Ok(text)) => text,
            None => None,
        };
        let session = Arc::clone(self);
        tokio::spawn(timeout(DRAIN_TIMEOUT, async move {
            if let Some(text) = first {
                let _ = session.receive(text.as_bytes(), Some(id)).await;
            }
            session.attend(&mut events, Some(id)).await;
        }));
    }

    /// Serves a stream on which no answer is awaited, until it ends or breaks.
    pub async fn attend(self: &Arc<Self>, events: &mut Events, call: Option<u64>) {
        while let Ok(Some(text)) = events.next().await {
            // One unreadable message is no reason to miss the next.
            let _ = self.receive(text.as_bytes(), call).await;
        }
    }

    /// Serves the one stream of a stdio or HTTP+SSE server. The session ends with it.
    pub(super) async fn follow(session: Weak<Self>, mut feed: Feed, stop: CancellationToken) {
        let reading = async {
            loop {
                match (feed.next().await, session.upgrade()) {
                    // Many commands also print lines that are not messages.
                    (Ok(text), Some(session)) => drop(session.receive(&text, None).await),
                    (ended, _) => return ended.err(),
                }
            }
        };
        let fault = stop.run_until_cancelled(reading).await.flatten();
        if let Some(session) = session.upgrade() {
            if fault.is_some() {
                session.forget();
            }
            session.awaited.fail(fault.unwrap_or(Fault::ConnectionLost));
        }
    }

    /// Acts on each message in `text`. If they came in the reply to a `call`, returns its answer if it is there.
    async fn receive(
        self: &Arc<Self>,
        text: &[u8],
        call: Option<u64>,
    ) -> Result<Option<Box<RawValue>>, UpstreamError> {
        let mut answer = None;
        for message in Message::parse_all(text)? {
            match (&message.method, message.id) {
                (Some(method), Some(id)) => Box::pin(self.serve(method, id, message.params, call)).await,
                (Some(method), None) if method == "notifications/subscriptions/acknowledged" => {
                    message.params.and_then(|params| self.acknowledged(params));
                }
                (Some(method), None) => self.inbox.deliver(method, message.params),
                _ if call.is_some_and(|id| message.answers(id)) => answer = Some(message),
                (None, id) => {
                    if let Some(waiting) = id.and_then(our_id).and_then(|id| self.awaited.take(id)) {
                        let _ = waiting.send(message.into_result().map(RawValue::to_owned));
                    }
                }
            }
        }
        answer.map(|answer| answer.into_result().map(RawValue::to_owned)).transpose()
    }

    /// Answers a request of the server's, which might otherwise wait for ever.
    async fn serve(
        self: &Arc<Self>,
        method: &str,
        id: &RawValue,
        params: Option<&RawValue>,
        call: Option<u64>,
    ) {
        let refusal = |why| format!(r#""error":{{"code":{METHOD_NOT_FOUND},"message":"{why}"}}"#);
        let verdict = match (method, params) {
            ("ping", _) => r#""result":{}"#.to_owned(),
            ("elicitation/create", Some(params)) => match self.inbox.ask(call, params) {
                Ok(asked) => return drop(tokio::spawn(Arc::clone(self).relay(id.to_owned(), asked))),
                Err(why) => refusal(why),
            },
            _ => refusal("Method not found"),
        };
        self.answer(id, &verdict).await;
    }

    async fn relay(self: Arc<Self>, id: Box<RawValue>, Asked { answer, call_over }: Asked) {
        let verdict = match call_over.run_until_cancelled(answer).await {
            Some(Ok(Ok(result))) => format!(r#""result":{result}"#),
            Some(Ok(Err(error))) => format!(r#""error":{error}"#),
            _ => r#""result":{"action":"cancel"}"#.to_owned(),
        };
        self.answer(&id, &verdict).await;
    }

    async fn answer(self: &Arc<Self>, id: &RawValue, verdict: &str) {
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},{verdict}}}"#);
        let (session, turn) = (Arc::clone(self), Arc::clone(&self.answers).acquire_owned().await);
        tokio::spawn(async move {
            let _ = timeout(ERRAND_TIMEOUT, session.tell(answer)).await;
            drop(turn);
        });
    }
}
