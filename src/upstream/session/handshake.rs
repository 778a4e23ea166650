//! Opens sessions, and finds out on the way which era and transport a server speaks. No action is ever a probe.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::timeout;

use super::{
    Session, Terms, explain,
    wire::{Feed, Wire},
};
use crate::upstream::{
    Capabilities, Program, UpstreamLimits,
    error::{Fault, UpstreamError},
    http::Transport,
    inbox::Inbox,
    message::{self, UNSUPPORTED_VERSION},
    request::{CLIENT_INFO, Era, MODERN_VERSION, Request},
    stdio,
};

/// The revisions that have a handshake, newest first.
const LEGACY_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const NO_COMMON_VERSION: Fault =
    Fault::BadReply("the server speaks none of the MCP revisions from 2024-11-05 to 2026-07-28");
/// How long a guess is given, since a server may meet a wrong one with silence.
const MAX_PATIENCE: Duration = Duration::from_secs(5);

pub type Opened = Result<Arc<Session>, UpstreamError>;

pub enum Way {
    Http(Transport),
    Sse(Transport),
    Stdio(Program),
}

pub struct Opener {
    pub way: Way,
    pub inbox: Arc<Inbox>,
    pub limits: UpstreamLimits,
    /// Set while the server is known to be of the legacy era, which spares later sessions the probe.
    pub legacy: AtomicBool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Welcome {
    protocol_version: Option<String>,
    #[serde(default)]
    supported_versions: Vec<String>,
    #[serde(default)]
    capabilities: Value,
}

impl Opener {
    pub async fn open(&self) -> Opened {
        let session = match &self.way {
            Way::Sse(transport) => self.initialize(&mut Some(self.open_sse(transport).await?)).await?,
            Way::Http(_) | Way::Stdio(_) => self.detect().await?,
        };
        self.legacy.store(session.era() == Era::Legacy, Relaxed);
        Ok(session)
    }

    async fn detect(&self) -> Opened {
        let patience = MAX_PATIENCE.min(self.limits.list_timeout / 4);
        let (mut running, mut probed) = (None, false);
        if !self.legacy.load(Relaxed) {
            match timeout(patience, self.discover(&mut running)).await {
                Ok(Err(error)) if !error.fault.bars_every_era() => probed = true,
                Ok(opened) => return opened,
                Err(_) => {}
            }
        }
        let error = match self.initialize(&mut running).await {
            Err(error) => error,
            opened => return opened,
        };
        // The server may have been upgraded, or slow to start.
        if !probed
            && matches!(error.fault, Fault::Rpc(_) | Fault::Status(400) | Fault::WrongEndpoint(_))
            && let Ok(session) = self.discover(&mut running).await
        {
            return Ok(session);
        }
        if let (Way::Http(transport), Fault::Status(400) | Fault::WrongEndpoint(_)) = (&self.way, error.fault)
        {
            match timeout(patience, self.open_sse(transport)).await {
                Ok(Ok(session)) => return self.initialize(&mut Some(session)).await,
                Ok(Err(fault @ Fault::ForeignEndpoint)) => return Err(fault.into()),
                _ => {}
            }
        }
        Err(error)
    }

    async fn discover(&self, running: &mut Option<Arc<Session>>) -> Opened {
        let probe = || Request::plain(Era::Modern, "server/discover", "");
        let (session, welcome) = match self.greet(running, probe()).await {
            Err(error) if error.rpc_error().is_some_and(invites_our_version) => {
                self.greet(running, probe()).await
            }
            greeted => greeted,
        }?;
        if !welcome.supported_versions.iter().any(|version| version == MODERN_VERSION) {
            return Err(NO_COMMON_VERSION.into());
        }
        session.terms.get_or_init(|| welcome.terms(Era::Modern));
        Ok(session)
    }

    async fn initialize(&self, running: &mut Option<Arc<Session>>) -> Opened {
        // Callers share the session, so whether one can be asked is decided for each question.
        let hello = format!(
            r#""protocolVersion":"{}","capabilities":{{"elicitation":{{"form":{{}},"url":{{}}}}}},"clientInfo":{CLIENT_INFO}"#,
            LEGACY_VERSIONS[0]
        );
        let (session, welcome) =
            self.greet(running, Request::plain(Era::Legacy, "initialize", &hello)).await?;
        let chosen =
            LEGACY_VERSIONS.into_iter().find(|known| welcome.protocol_version.as_deref() == Some(known));
        let version = chosen.ok_or(NO_COMMON_VERSION)?;
        if let Wire::Http(link) | Wire::Sse(link) = &session.wire {
            link.agree_on(version);
        }
        session.terms.get_or_init(|| welcome.terms(Era::Legacy));
        session.tell(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await?;
        Ok(session)
    }

    /// Sends a first request. A process or stream in `running` is used again, unless an earlier one ended it.
    async fn greet(
        &self,
        running: &mut Option<Arc<Session>>,
        request: Request,
    ) -> Result<(Arc<Session>, Welcome), UpstreamError> {
        let (session, result) = match (&self.way, running.clone()) {
            (Way::Stdio(program), earlier) => {
                let session = earlier.filter(|session| !session.is_over());
                let session = running.insert(session.map_or_else(|| self.start(program), Ok)?).clone();
                (session.clone(), session.ask(request).await?)
            }
            (_, Some(session)) => (session.clone(), session.ask(request).await?),
            (Way::Http(transport) | Way::Sse(transport), None) => {
                let Request { id, body, headers } = request;
                let opened = transport.open(body.into(), headers).await;
                let (link, reply) = opened.map_err(|refusal| explain(refusal, id))?;
                let session = Session::new(Wire::Http(link), None, self.inbox.clone());
                (session.clone(), session.read(reply, id).await?)
            }
        };
        Ok((session, message::fields(&result).ok_or(NO_COMMON_VERSION)?))
    }

    fn start(&self, program: &Program) -> Result<Arc<Session>, Fault> {
        let (input, output) = stdio::start(program, self.limits.max_result_bytes)?;
        Ok(Session::new(Wire::Stdio(input), Some(Feed::Stdio(output.into())), self.inbox.clone()))
    }

    async fn open_sse(&self, transport: &Transport) -> Result<Arc<Session>, Fault> {
        let (link, events) = transport.open_sse().await?;
        Ok(Session::new(Wire::Sse(link), Some(Feed::Sse(events.into())), self.inbox.clone()))
    }
}

impl Welcome {
    fn terms(&self, era: Era) -> Terms {
        let announces_changes = self.capabilities["tools"]["listChanged"] == true;
        Terms { era, capabilities: Capabilities::read(&self.capabilities), announces_changes }
    }
}

/// Whether the server refused our revision and yet lists it, as a fleet can in the middle of an upgrade.
fn invites_our_version(error: &RawValue) -> bool {
    let error: Value = message::fields(error).unwrap_or_default();
    let supported = error["data"]["supported"].as_array();
    error["code"] == UNSUPPORTED_VERSION && supported.is_some_and(|all| all.contains(&MODERN_VERSION.into()))
}
