//! One MCP session: its handshake, our requests, and finding out that the server has forgotten it.

mod incoming;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    error::{Fault, UpstreamError},
    http::{Link, Refusal, Transport},
    inbox::Inbox,
    message::{self, METHOD_NOT_FOUND, Message, Request},
};

/// The revisions that we speak, newest first.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

const MAX_OPEN_ANSWERS: usize = 64;
/// For our pings, and for our answers to the server's requests.
const ERRAND_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = Result<Box<RawValue>, UpstreamError>;

pub struct Session {
    pub link: Link,
    pub capabilities: std::sync::OnceLock<super::Capabilities>,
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
            #[serde(default)]
            capabilities: serde_json::Value,
        }
        let client = json!({"name": "toolgate", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSIONS[0], "capabilities": {}, "clientInfo": client});
        let Request { id, body } = Request::new(next_id(), "initialize", &[&hello.to_string()]);
        let (link, reply) = transport.open(body.into()).await.map_err(|refusal| explain(refusal, id))?;
        let session = Arc::new(Self {
            link,
            capabilities: Default::default(),
            forgotten: CancellationToken::new(),
            unheard: AtomicBool::new(false),
            watched: CancellationToken::new(),
            inbox,
            answers: Arc::new(Semaphore::new(MAX_OPEN_ANSWERS)),
        });
        let Welcome { protocol_version, capabilities } = message::fields(&session.read(reply, id).await?)
            .ok_or(Fault::BadReply("the answer to initialize names no MCP revision"))?;
        session.capabilities.get_or_init(|| super::Capabilities::read(&capabilities));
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
            // Our own close may have cut the action short, so this refusal proves nothing.
            Fault::SessionForgotten | Fault::Status(400)
                if self.is_over() && !self.forgotten.is_cancelled() =>
            {
                return Err(Fault::ConnectionLost.into());
            }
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
        if self.link.is_stateful() && !self.is_over() {
            let ping = Request::new(next_id(), "ping", &["{}"]);
            if let Ok(Err(refusal)) = timeout(ERRAND_TIMEOUT, self.link.post(ping.body.into())).await
                && matches!(refusal.fault, Fault::SessionForgotten | Fault::Status(400))
                && explain(refusal, ping.id).rpc_error().and_then(message::error_code)
                    != Some(METHOD_NOT_FOUND)
            {
                self.forget();
            }
        }
        self.forgotten.is_cancelled()
    }

    /// Forgotten by the server or closed by us. Every call asks this, so it takes no lock.
    pub fn is_over(&self) -> bool {
        self.link.is_ended()
    }

    fn forget(&self) {
        self.forgotten.cancel();
        self.link.abandon();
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
