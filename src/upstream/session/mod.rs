//! One session with a server: our requests, and finding out that it is over. With a 2026-07-28 server,
//! which keeps none, it stands for what we have learned about that server.

mod handshake;
mod incoming;
mod subscribing;
mod wire;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

pub use handshake::{Opened, Opener, Way};
use reqwest::header::HeaderMap;
use serde_json::{json, value::RawValue};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use wire::{Awaited, Feed, Wire};

use super::{
    Capabilities,
    error::{Fault, UpstreamError},
    http::{Events, Refusal, Reply},
    inbox::Inbox,
    message::{self, HEADER_MISMATCH, METHOD_NOT_FOUND, Message, UNSUPPORTED_VERSION},
    request::{Era, Request},
};

const MAX_OPEN_ANSWERS: usize = 64;
/// For our pings and notifications, and for our answers to the server's requests.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = Result<Box<RawValue>, UpstreamError>;

pub struct Session {
    /// Set once the server is known to have forgotten this session, or to have gone.
    pub forgotten: CancellationToken,
    /// Whether anything may have changed while no stream was open to say so.
    pub unheard: AtomicBool,
    /// Set once the first attempt to open the standing stream is over.
    pub watched: CancellationToken,
    wire: Wire,
    terms: OnceLock<Terms>,
    over: AtomicBool,
    awaited: Awaited,
    /// Stops the reading of the feed, and with it the process or the stream.
    reading: DropGuard,
    inbox: Arc<Inbox>,
    answers: Arc<Semaphore>,
}

/// What the handshake settled.
struct Terms {
    era: Era,
    capabilities: Capabilities,
    announces_changes: bool,
}

impl Session {
    fn new(wire: Wire, feed: Option<Feed>, inbox: Arc<Inbox>) -> Arc<Self> {
        let session = Arc::new(Self {
            forgotten: CancellationToken::new(),
            unheard: AtomicBool::new(false),
            watched: CancellationToken::new(),
            wire,
            terms: OnceLock::new(),
            over: AtomicBool::new(false),
            awaited: Awaited::new(),
            reading: CancellationToken::new().drop_guard(),
            inbox,
            answers: Arc::new(Semaphore::new(MAX_OPEN_ANSWERS)),
        });
        if let Some(feed) = feed {
            tokio::spawn(Self::follow(Arc::downgrade(&session), feed, session.reading.token().clone()));
        }
        session
    }

    pub fn era(&self) -> Era {
        self.terms.get().map_or(Era::Legacy, |terms| terms.era)
    }

    pub fn capabilities(&self) -> Capabilities {
        self.terms.get().map(|terms| terms.capabilities).unwrap_or_default()
    }

    /// Sends `request` once and waits for its answer.
    pub async fn ask(self: &Arc<Self>, Request { id, body, headers }: Request) -> Answer {
        let expected = (!matches!(self.wire, Wire::Http(_))).then(|| self.awaited.expect(id));
        let expected = expected.transpose().map_err(|fault| UpstreamError::from(fault).before_sending())?;
        match (self.wire.send(body, headers).await, expected) {
            (Ok(Some(reply)), _) => self.read(reply, id).await,
            (Ok(None), expected) => expected.ok_or(Fault::ConnectionLost)?.answer().await,
            (Err(refusal), _) => Err(Box::pin(self.refused(refusal, id)).await),
        }
    }

    async fn refused(&self, refusal: Refusal, id: u64) -> UpstreamError {
        let (status, error) = (refusal.fault, explain(refusal, id));
        match (status, error.fault, &self.wire) {
            // Our own close may have cut the action short, so this refusal proves nothing.
            (Fault::SessionForgotten | Fault::Status(400), ..)
                if self.is_over() && !self.forgotten.is_cancelled() =>
            {
                return Fault::ConnectionLost.into();
            }
            (Fault::SessionForgotten, ..)
            | (Fault::WrongEndpoint(404), _, Wire::Sse(_))
            | (.., Wire::Stdio(_)) => {
                self.forget();
            }
            // The headers came from the stored schema, so the tool has changed.
            (_, Fault::Rpc(HEADER_MISMATCH), _) => self.inbox.tools_changed(),
            // Many servers answer an unknown session with 400, but a 400 may also follow the action.
            (Fault::Status(400), ..) if self.is_gone().await => return Fault::SessionForgotten.into(),
            _ => {}
        }
        error
    }

    /// Sends a message that has no answer.
    async fn tell(&self, message: String) -> Result<(), Fault> {
        self.wire.send(message, HeaderMap::new()).await.map(drop).map_err(|refusal| refusal.fault)
    }

    /// Tells the server that we no longer wait for an answer.
    pub fn cancel(self: &Arc<Self>, id: u64) {
        // There the closed connection has said it.
        if self.era() == Era::Modern && matches!(self.wire, Wire::Http(_)) {
            return;
        }
        let notice = format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#
        );
        let session = Arc::clone(self);
        tokio::spawn(async move { timeout(ERRAND_TIMEOUT, session.tell(notice)).await });
    }

    /// Asks to hear of changes. `None` if no stream has to be kept open for that.
    pub async fn listen(&self) -> Result<Option<Events>, Fault> {
        match (self.terms.get(), &self.wire) {
            (Some(Terms { era: Era::Legacy, .. }), Wire::Http(link)) => link.listen(None).await.map(Some),
            (Some(Terms { era: Era::Modern, announces_changes: tools, capabilities }), wire)
                if *tools || capabilities.resource_changes || capabilities.prompt_changes =>
            {
                let lists = json!({
                    "toolsListChanged": tools,
                    "resourcesListChanged": capabilities.resource_changes,
                    "promptsListChanged": capabilities.prompt_changes,
                });
                let wanted = &format!(r#""notifications":{lists}"#);
                let Request { body, headers, .. } =
                    Request::plain(Era::Modern, "subscriptions/listen", wanted);
                match wire.send(body, headers).await.map_err(|refusal| refusal.fault)? {
                    Some(Reply::Stream(events)) => Ok(Some(*events)),
                    _ => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    /// Finds out by a harmless request whether the server has forgotten the session, or left its era.
    pub async fn is_gone(&self) -> bool {
        let harmless = match (self.era(), &self.wire) {
            (Era::Modern, _) => Some("server/discover"),
            (_, Wire::Http(link)) if !link.is_stateful() => None,
            _ => Some("ping"),
        };
        if let Some(method) = harmless.filter(|_| !self.is_over()) {
            let Request { id, body, headers } = Request::plain(self.era(), method, "");
            if let Ok(Err(refusal)) = timeout(ERRAND_TIMEOUT, self.wire.send(body, headers)).await
                && matches!(refusal.fault, Fault::SessionForgotten | Fault::Status(400))
                && explain(refusal, id).rpc_error().and_then(message::error_code) != Some(METHOD_NOT_FOUND)
            {
                self.forget();
            }
        }
        self.forgotten.is_cancelled()
    }

    /// Forgotten by the server or closed by us. Every call asks this, so it takes no lock.
    pub fn is_over(&self) -> bool {
        self.over.load(SeqCst)
    }

    pub async fn end(&self) {
        self.over.store(true, SeqCst);
        self.reading.token().cancel();
        if let Wire::Http(link) = &self.wire
            && let Some(ending) = link.end()
        {
            ending.await;
        }
    }

    fn forget(&self) {
        self.forgotten.cancel();
        self.over.store(true, SeqCst);
        if let Wire::Http(link) = &self.wire {
            link.abandon();
        }
    }
}

/// Adds the JSON-RPC error that came with an HTTP error. Under a 4xx status it can be the answer itself.
fn explain(Refusal { fault, body, challenge }: Refusal, id: u64) -> UpstreamError {
    if let (Fault::CredentialRefused(403), Some(challenge)) = (fault, challenge) {
        let mut error = UpstreamError::from(fault);
        error.challenge = challenge.to_str().ok().map(Into::into);
        return error;
    }
    let message = Message::parse_all(&body).ok().and_then(|mut messages| messages.next());
    let Some((message, error)) = message.and_then(|message| message.error.map(|error| (message, error)))
    else {
        return fault.into();
    };
    let fault = match (fault, message::error_code(error)) {
        (Fault::Status(400), Some(code @ UNSUPPORTED_VERSION)) => Fault::Rpc(code),
        (Fault::Status(400..500), Some(code))
        | (Fault::WrongEndpoint(404), Some(code @ METHOD_NOT_FOUND))
            if message.answers(id) =>
        {
            Fault::Rpc(code)
        }
        _ => fault,
    };
    UpstreamError::from(fault).with_rpc_error(error)
}
