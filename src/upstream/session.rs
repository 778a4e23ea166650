//! One MCP session: its handshake, our requests and the server's.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    error::{Fault, UpstreamError},
    http::{Events, Link, Refusal, Reply, Transport},
    inbox::Inbox,
    message::{self, METHOD_NOT_FOUND, Message, Request},
};

/// The revisions that we speak, newest first.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

const MAX_OPEN_ANSWERS: usize = 64;
/// For our pings, and for our answers to the server's requests.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(100);

type Answer = Result<Box<RawValue>, UpstreamError>;

pub struct Session {
    pub link: Link,
    /// Set once the server is known to have forgotten this session.
    pub forgotten: CancellationToken,
    /// Whether tools may have changed while no stream was open to say so.
    pub unheard: AtomicBool,
    /// Set once the first attempt to open the standing stream is over.
    pub watched: CancellationToken,
    inbox: Arc<Inbox>,
    answers: Arc<Semaphore>,
}

/// Ids are unique in the process, so that no late message is taken for another session's.
pub fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Session {
    pub async fn open(transport: &Transport, inbox: Arc<Inbox>) -> Result<Arc<Self>, UpstreamError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Welcome {
            protocol_version: String,
        }
        let client = json!({"name": "toolgate", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSIONS[0], "capabilities": {}, "clientInfo": client});
        let Request { id, body } = Request::new(next_id(), "initialize", &[&hello.to_string()]);
        let (link, reply) = transport.open(body.into()).await.map_err(|refusal| explain(refusal, id))?;
        let session = Arc::new(Self {
            link,
            forgotten: CancellationToken::new(),
            unheard: AtomicBool::new(false),
            watched: CancellationToken::new(),
            inbox,
            answers: Arc::new(Semaphore::new(MAX_OPEN_ANSWERS)),
        });
        let Welcome { protocol_version } = message::fields(&session.read(reply, id).await?)
            .ok_or(Fault::BadReply("the answer to initialize names no MCP revision"))?;
        // Servers built on the first revision's types also serve this transport, with the same messages.
        let version = VERSIONS.into_iter().chain(["2024-11-05"]).find(|known| *known == protocol_version);
        session.link.agree_on(version.ok_or(Fault::BadReply(
            "the server speaks none of the MCP revisions from 2025-03-26 to 2025-11-25",
        ))?);
        let ready = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        session.link.post(ready.into()).await.map_err(|refusal| refusal.fault)?;
        Ok(session)
    }

    /// Sends `request` once and waits for its answer.
    pub async fn ask(self: &Arc<Self>, Request { id, body }: Request) -> Answer {
        let refusal = match self.link.post(body.into()).await {
            Ok(reply) => return self.read(reply, id).await,
            Err(refusal) => refusal,
        };
        match refusal.fault {
            Fault::SessionForgotten => self.forget(),
            // Many servers answer an unknown session with 400, but a 400 may also follow the action.
            Fault::Status(400) if Box::pin(self.is_gone()).await => {
                return Err(Fault::SessionForgotten.into());
            }
            _ => {}
        }
        Err(explain(refusal, id))
    }

    /// Finds out by a ping whether the server has forgotten the session.
    pub async fn is_gone(&self) -> bool {
        if self.link.is_stateful() && !self.is_forgotten() {
            let ping = Request::new(next_id(), "ping", &["{}"]);
            if let Ok(Err(refusal)) = timeout(ERRAND_TIMEOUT, self.link.post(ping.body.into())).await
                && matches!(refusal.fault, Fault::SessionForgotten | Fault::Status(400))
                && explain(refusal, ping.id).rpc_error().and_then(message::error_code)
                    != Some(METHOD_NOT_FOUND)
            {
                self.forget();
            }
        }
        self.is_forgotten()
    }

    /// Every call asks this, so it reads the link's flag and not the token, which takes a lock.
    pub fn is_forgotten(&self) -> bool {
        self.link.is_ended()
    }

    fn forget(&self) {
        self.link.abandon();
        self.forgotten.cancel();
    }

    async fn read(self: &Arc<Self>, reply: Reply, id: u64) -> Answer {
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

/// Adds the JSON-RPC error that came with an HTTP error. Under a 4xx status it can be the answer itself.
fn explain(Refusal { fault, body }: Refusal, id: u64) -> UpstreamError {
    let message = Message::parse_all(&body).ok().and_then(|mut messages| messages.next());
    let Some((message, error)) = message.and_then(|message| message.error.map(|error| (message, error)))
    else {
        return fault.into();
    };
    let fault = match (fault, message::error_code(error)) {
        (Fault::Status(400..500), Some(code)) if message.answers(id) => Fault::Rpc(code),
        _ => fault,
    };
    UpstreamError::from(fault).with_rpc_error(error)
}
