//! Reads message text out of a JSON or SSE body, up to a limit that counts decompressed bytes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use sse_stream::SseByteStream;

use crate::upstream::{error::Fault, message::FRAMING_BYTES, network::Response};

pub const EVENT_STREAM: &str = "text/event-stream";

pub enum Reply {
    Whole(Bytes),
    Stream(Box<Events>),
}

impl Reply {
    pub async fn read(response: Response, limit: usize) -> Result<Self, Fault> {
        if is_event_stream(&response) {
            return Ok(Self::Stream(Box::new(Events::new(response, limit))));
        }
        whole(response, limit).await.map(Self::Whole)
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    let kind =
        response.headers().get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

pub async fn whole(response: Response, limit: usize) -> Result<Bytes, Fault> {
    let mut chunks = response.into_body();
    let allowed = limit.saturating_add(FRAMING_BYTES);
    let announced = chunks.announced_length().map_or(0, |length| length.try_into().unwrap_or(usize::MAX));
    if announced > allowed {
        return Err(Fault::TooLarge(limit));
    }
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await.transpose()? {
        if body.is_empty() {
            if announced > 0 && chunk.len() == announced {
                return Ok(chunk);
            }
            body.reserve_exact(announced);
        }
        if body.len() + chunk.len() > allowed {
            return Err(Fault::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

pub struct Events {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Fault>>>,
    /// Bytes given to the parser since it last yielded an event. It sets no limit of its own.
    pending: Arc<AtomicUsize>,
    /// Where the server can take the stream up again, and how long it wants us to wait first.
    pub last_id: Option<HeaderValue>,
    pub retry: Option<Duration>,
}

impl Events {
    pub(super) fn new(response: Response, limit: usize) -> Self {
        let pending = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&pending);
        let chunks = response.into_body().map(move |chunk| {
            let chunk = chunk?;
            // The newest chunk may hold many small events, so only what came before it counts.
            let unfinished = counter.fetch_add(chunk.len(), Relaxed);
            if unfinished > limit.saturating_add(FRAMING_BYTES) {
                Err(Fault::TooLarge(limit))
            } else {
                Ok(chunk)
            }
        });
        Self { events: SseByteStream::new(chunks.boxed()), pending, last_id: None, retry: None }
    }

    /// The next message's text, or `None` once the server has ended the stream in good order.
    pub async fn next(&mut self) -> Result<Option<String>, Fault> {
        self.next_of("message").await
    }

    pub(super) async fn next_of(&mut self, kind: &str) -> Result<Option<String>, Fault> {
        while let Some(event) = self.events.next().await {
            let event = event.map_err(|error| match error {
                sse_stream::Error::Body(error) => {
                    error.downcast().map_or(Fault::ConnectionLost, |fault| *fault)
                }
                _ => Fault::BadReply("the reply is not a valid event stream"),
            })?;
            self.pending.store(0, Relaxed);
            if let Some(id) = event.id {
                self.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
            }
            self.retry = event.retry.map(Duration::from_millis).or(self.retry);
            if event.event.as_deref().filter(|named| !named.is_empty()).unwrap_or("message") == kind
                && let Some(data) = event.data.filter(|data| !data.trim_ascii().is_empty())
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}
