//! The HTTP requests of one session.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use reqwest::{
    Client, Method, Request, Response,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE},
};
use url::Url;

use super::{
    body::{self, EVENT_STREAM, Events, Reply},
    failure,
};
use crate::upstream::{Endpoint, error::Fault, network};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const MAX_REDIRECTS: usize = 3;
const MAX_REFUSAL_BYTES: usize = 64 * 1024;
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(500);
const END_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Transport {
    pub client: Client,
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
        let (mut link, response) =
            self.reach(|link| link.post_request(first.clone(), headers.clone())).await?;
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
        let (mut link, response) = self.reach(Link::stream_request).await.map_err(|refusal| refusal.fault)?;
        let mut events = link.events(response)?;
        let named = events.next_of("endpoint").await?.and_then(|named| link.url.join(&named).ok());
        let endpoint = named.ok_or(Fault::BadReply("the server's event stream names no endpoint"))?;
        if endpoint.origin() != link.url.origin() {
            return Err(Fault::ForeignEndpoint);
        }
        link.url = endpoint;
        Ok((link, events))
    }

    /// A first request is no action, so it may follow a redirect within the origin.
    async fn reach(&self, first: impl Fn(&Link) -> Request) -> Result<(Link, Response), Refusal> {
        let Endpoint { url, mut headers } = self.endpoint.clone();
        if network::names_link_local(&url) {
            return Err(Fault::LinkLocal.into());
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut link = Link {
            client: self.client.clone(),
            url,
            headers,
            versioned_headers: OnceLock::new(),
            max_message_bytes: self.max_message_bytes,
            ended: AtomicBool::new(false),
        };
        let mut response = link.execute(first(&link)).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(moved) = moved_within_origin(&response) else { break };
            link.url = moved;
            response = link.execute(first(&link)).await?;
        }
        let response = link.accepted(response).await?;
        Ok((link, response))
    }
}

fn moved_within_origin(response: &Response) -> Option<Url> {
    let target = response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    (matches!(response.status().as_u16(), 307 | 308) && target.origin() == response.url().origin())
        .then_some(target)
}

/// Dropping it ends the session.
pub struct Link {
    client: Client,
    url: Url,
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
        let response = self.accepted(self.execute(self.post_request(message, headers)).await?).await?;
        Ok(Reply::read(response, self.max_message_bytes).await?)
    }

    /// Opens the stream of the server's own messages, or takes up another stream after the event `last_id`.
    pub async fn listen(&self, last_id: Option<&HeaderValue>) -> Result<Events, Fault> {
        let mut request = self.stream_request();
        request.headers_mut().extend(last_id.map(|id| (LAST_EVENT_ID, id.clone())));
        self.events(self.accepted(self.execute(request).await?).await.map_err(|refusal| refusal.fault)?)
    }

    /// Notes that the server has ended the session itself.
    pub fn abandon(&self) {
        self.ended.store(true, Relaxed);
    }

    /// The request that ends the session, unless it is over. Failure is harmless: servers expire sessions.
    pub fn end(&self) -> Option<impl Future<Output = ()> + use<>> {
        let open = self.is_stateful() && !self.ended.swap(true, Relaxed);
        let (client, request) = open.then(|| (self.client.clone(), self.request(Method::DELETE)))?;
        Some(async move { drop(tokio::time::timeout(END_TIMEOUT, client.execute(request)).await) })
    }

    fn request(&self, method: Method) -> Request {
        let mut headers = self.versioned_headers.get().unwrap_or(&self.headers).clone();
        if method != Method::POST {
            headers.remove(CONTENT_TYPE);
        }
        let mut request = Request::new(method, self.url.clone());
        *request.headers_mut() = headers;
        request
    }

    fn post_request(&self, message: Bytes, headers: HeaderMap) -> Request {
        let mut request = self.request(Method::POST);
        request.headers_mut().extend(headers);
        *request.body_mut() = Some(message.into());
        request
    }

    fn stream_request(&self) -> Request {
        let mut request = self.request(Method::GET);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        request
    }

    async fn execute(&self, request: Request) -> Result<Response, Fault> {
        self.client.execute(request).await.map_err(failure::of_request)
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
        let fault = failure::of_status(response.status(), self.is_stateful());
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
