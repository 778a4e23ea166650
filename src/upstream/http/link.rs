//! The HTTP requests of one session.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use hyper::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE},
};
use url::Url;

use super::{
    body::{self, EVENT_STREAM, Events, Reply},
    status,
};
use crate::upstream::{
    Endpoint,
    error::Fault,
    network::{Destination, Exchange, Network, Response},
};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const MAX_REDIRECTS: usize = 3;
const MAX_REFUSAL_BYTES: usize = 64 * 1024;
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(500);
const END_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Transport {
    pub network: Network,
    pub endpoint: Endpoint,
    pub max_message_bytes: usize,
}

/// A failed request, with the body that came with its status, if any did.
pub struct Refusal {
    pub fault: Fault,
    pub body: Bytes,
    pub challenge: Option<HeaderValue>,
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self { fault, body: Bytes::new(), challenge: None }
    }
}

impl Transport {
    /// Sends a session's first message.
    pub async fn open(&self, first: Bytes, headers: HeaderMap) -> Result<(Link, Reply), Refusal> {
        let (mut link, response) = self.reach(Method::POST, &headers, &first).await?;
        // A first message that names its revision is of the era without sessions.
        if !headers.contains_key(PROTOCOL_VERSION)
            && let Some(mut id) = response.headers().get(SESSION_ID).cloned()
        {
            id.set_sensitive(true);
            link.headers.insert(SESSION_ID, id);
        }
        Ok((link, Reply::read(response, self.max_message_bytes).await?))
    }

    /// Opens the stream of an HTTP+SSE server. The link posts to the endpoint that the stream names.
    pub async fn open_sse(&self) -> Result<(Link, Events), Fault> {
        let (mut link, response) = self
            .reach(Method::GET, &HeaderMap::new(), &Bytes::new())
            .await
            .map_err(|refusal| refusal.fault)?;
        let mut events = link.events(response)?;
        let named =
            events.next_of("endpoint").await?.and_then(|named| link.destination.url.join(&named).ok());
        let endpoint = named.ok_or(Fault::BadReply("the server's event stream names no endpoint"))?;
        if endpoint.origin() != link.destination.url.origin() {
            return Err(Fault::ForeignEndpoint);
        }
        link.destination = self.network.destination(endpoint)?;
        Ok((link, events))
    }

    /// A first request is no action, so it may follow a redirect within the origin.
    async fn reach(
        &self,
        method: Method,
        extra: &HeaderMap,
        first: &Bytes,
    ) -> Result<(Link, Response), Refusal> {
        let Endpoint { url, mut headers } = self.endpoint.clone();
        let destination = self.network.destination(url)?;
        destination.complete(&mut headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut link = Link {
            destination,
            headers,
            versioned_headers: OnceLock::new(),
            max_message_bytes: self.max_message_bytes,
            ended: AtomicBool::new(false),
        };
        let mut response = link.send(&method, extra, first.clone()).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(moved) = moved_within_origin(&link.destination.url, &response) else { break };
            link.destination = self.network.destination(moved)?;
            response = link.send(&method, extra, first.clone()).await?;
        }
        let response = link.accepted(response).await?;
        Ok((link, response))
    }
}

fn moved_within_origin(url: &Url, response: &Response) -> Option<Url> {
    let target = url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    (matches!(response.status().as_u16(), 307 | 308) && target.origin() == url.origin()).then_some(target)
}

/// Dropping it ends the session.
pub struct Link {
    destination: Destination,
    headers: HeaderMap,
    versioned_headers: OnceLock<HeaderMap>,
    max_message_bytes: usize,
    ended: AtomicBool,
}

impl Link {
    pub fn agree_on(&self, version: &'static str) {
        let mut headers = self.headers.clone();
        headers.insert(PROTOCOL_VERSION, HeaderValue::from_static(version));
        self.versioned_headers.get_or_init(|| headers);
    }

    /// Whether the server gave us a session id, and so has something to forget.
    pub fn is_stateful(&self) -> bool {
        self.headers.contains_key(SESSION_ID)
    }

    pub async fn post(&self, message: Bytes, headers: HeaderMap) -> Result<Reply, Refusal> {
        let sending = self.send(&Method::POST, &headers, message);
        // A call may wait for long.
        drop(headers);
        let response = self.accepted(sending.await?).await?;
        Ok(Reply::read(response, self.max_message_bytes).await?)
    }

    /// Opens the stream of the server's own messages, or takes up another stream after the event `last_id`.
    pub async fn listen(&self, last_id: Option<&HeaderValue>) -> Result<Events, Fault> {
        let headers = last_id.map(|id| (LAST_EVENT_ID, id.clone())).into_iter().collect();
        let response = self.send(&Method::GET, &headers, Bytes::new()).await?;
        self.events(self.accepted(response).await.map_err(|refusal| refusal.fault)?)
    }

    /// Notes that the server has ended the session itself.
    pub fn abandon(&self) {
        self.ended.store(true, Relaxed);
    }

    /// The request that ends the session, unless it is over. Failure is harmless: servers expire sessions.
    pub fn end(&self) -> Option<impl Future<Output = ()> + use<>> {
        let open = self.is_stateful() && !self.ended.swap(true, Relaxed);
        let ending =
            || (self.destination.clone(), self.prepare(&Method::DELETE, &HeaderMap::new(), Bytes::new()));
        let (destination, exchange) = open.then(ending)?;
        Some(async move { drop(tokio::time::timeout(END_TIMEOUT, destination.send(exchange)).await) })
    }

    /// The `extra` headers replace the session's.
    fn prepare(&self, method: &Method, extra: &HeaderMap, body: Bytes) -> Exchange {
        static STREAM: (HeaderName, HeaderValue) = (ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        let stream = (method == Method::GET).then_some((&STREAM.0, &STREAM.1));
        let is_kept = |name: &HeaderName| {
            (name != CONTENT_TYPE || method == Method::POST)
                && (name != ACCEPT || stream.is_none())
                && !extra.contains_key(name)
        };
        let own =
            self.versioned_headers.get().unwrap_or(&self.headers).iter().filter(|(name, _)| is_kept(name));
        self.destination.prepare(method, own.chain(stream).chain(extra), body)
    }

    fn send(
        &self,
        method: &Method,
        extra: &HeaderMap,
        body: Bytes,
    ) -> impl Future<Output = Result<Response, Fault>> + use<'_> {
        self.destination.send(self.prepare(method, extra, body))
    }

    fn events(&self, response: Response) -> Result<Events, Fault> {
        if !body::is_event_stream(&response) {
            return Err(Fault::WrongEndpoint(response.status().as_u16()));
        }
        Ok(Events::new(response, self.max_message_bytes))
    }

    async fn accepted(&self, response: Response) -> Result<Response, Refusal> {
        if response.status().is_success() {
            return Ok(response);
        }
        let fault = status::fault(response.status(), self.is_stateful());
        let challenge = response.headers().get(WWW_AUTHENTICATE).cloned();
        let body = Box::pin(tokio::time::timeout(REFUSAL_TIMEOUT, body::whole(response, MAX_REFUSAL_BYTES)));
        Err(Refusal { fault, challenge, body: body.await.ok().and_then(Result::ok).unwrap_or_default() })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Some(ending), Ok(runtime)) = (self.end(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(ending);
        }
    }
}
