//! Reads what the server sends in a session: answers, notifications and requests of its own.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::{Answer, ERRAND_TIMEOUT, Session};
use crate::upstream::{
    error::{Fault, UpstreamError},
    http::{Events, Reply},
    message::{METHOD_NOT_FOUND, Message},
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
                self.drain(events);
                return answer;
            }
        }
    }

    /// A server may end a reply's stream early and have us fetch the rest. The request is not repeated.
    async fn resume(&self, Events { last_id, retry, .. }: Events) -> Option<Events> {
        let last_id = last_id?;
        sleep(retry.unwrap_or_default().max(MIN_RESUME_DELAY)).await;
        let mut events = self.link.listen(Some(&last_id)).await.ok()?;
        (events.last_id, events.retry) = (Some(last_id), retry);
        Some(events)
    }

    /// Reads a reply to its end without holding up the caller, since only then is its connection used again.
    fn drain(self: &Arc<Self>, mut events: Events) {
        let first = match events.next().now_or_never() {
            Some(Ok(None) | Err(_)) => return,
            Some(Ok(text)) => text,
            None => None,
        };
        let session = Arc::clone(self);
        tokio::spawn(timeout(DRAIN_TIMEOUT, async move {
            if let Some(text) = first {
                let _ = session.receive(text.as_bytes(), None).await;
            }
            session.attend(&mut events).await;
        }));
    }

    /// Serves a stream on which no answer is awaited, until it ends or breaks.
    pub async fn attend(self: &Arc<Self>, events: &mut Events) {
        while let Ok(Some(text)) = events.next().await {
            // One unreadable message is no reason to miss the next.
            let _ = self.receive(text.as_bytes(), None).await;
        }
    }

    /// Acts on each message in `text`, and returns the answer to `awaited` if it is among them.
    async fn receive(
        self: &Arc<Self>,
        text: &[u8],
        awaited: Option<u64>,
    ) -> Result<Option<Box<RawValue>>, UpstreamError> {
        let mut answer = None;
        for message in Message::parse_all(text)? {
            match (&message.method, message.id) {
                (Some(method), Some(id)) => Box::pin(self.answer(method, id)).await,
                (Some(method), None) => self.inbox.deliver(method, message.params),
                _ if awaited.is_some_and(|id| message.answers(id)) => answer = Some(message),
                _ => {}
            }
        }
        answer.map(|answer| answer.into_result().map(RawValue::to_owned)).transpose()
    }

    /// Answers a request of the server's, which might otherwise wait for ever.
    async fn answer(self: &Arc<Self>, method: &str, id: &RawValue) {
        let verdict = match method {
            "ping" => r#""result":{}"#.to_owned(),
            _ => format!(r#""error":{{"code":{METHOD_NOT_FOUND},"message":"Method not found"}}"#),
        };
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},{verdict}}}"#);
        let (session, turn) = (Arc::clone(self), Arc::clone(&self.answers).acquire_owned().await);
        tokio::spawn(async move {
            let _ = timeout(ERRAND_TIMEOUT, session.link.post(answer.into())).await;
            drop(turn);
        });
    }
}
