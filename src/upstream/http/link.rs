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
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION},
};
use url::Url;

use super::{
    body::{self, EVENT_STREAM, Events, Reply},
    failure,
};
use crate::upstream::{Endpoint, error::Fault, network};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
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
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self { fault, body: Bytes::new() }
    }
}

impl Transport {
    /// Sends a session's first message. It is no action, so it may follow a redirect within the origin.
    pub async fn open(&self, first: Bytes) -> Result<(Link, Reply), Refusal> {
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
        let mut response = link.send_post(first.clone()).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(moved) = moved_within_origin(&response) else { break };
            link.url = moved;
            response = link.send_post(first.clone()).await?;
        }
        let response = link.accepted(response).await?;
        if let Some(mut id) = response.headers().get(SESSION_ID).cloned() {
            id.set_sensitive(true);
            link.headers.insert(SESSION_ID, id);
        }
        Ok((link, Reply::read(response, self.max_message_bytes).await?))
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

    pub async fn post(&self, message: Bytes) -> Result<Reply, Refusal> {
        let response = self.accepted(self.send_post(message).await?).await?;
        Ok(Reply::read(response, self.max_message_bytes).await?)
    }

    /// Opens the stream of the server's own messages, or takes up another stream after the event `last_id`.
    pub async fn listen(&self, last_id: Option<&HeaderValue>) -> Result<Events, Fault> {
        let mut request = self.request(Method::GET);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        request.headers_mut().extend(last_id.map(|id| (LAST_EVENT_ID, id.clone())));
        let response = self.client.execute(request).await.map_err(failure::of_request)?;
        let response = self.accepted(response).await.map_err(|refusal| refusal.fault)?;
        if !body::is_event_stream(&response) {
            return Err(Fault::WrongEndpoint(response.status().as_u16()));
        }
        Ok(Events::new(response, self.max_message_bytes))
    }

    /// Notes that the server has ended the session itself.
    pub fn abandon(&self) {
        self.ended.store(true, Relaxed);
    }

    pub fn is_ended(&self) -> bool {
        self.ended.load(Relaxed)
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

    async fn send_post(&self, message: Bytes) -> Result<Response, Fault> {
        let mut request = self.request(Method::POST);
        *request.body_mut() = Some(message.into());
        self.client.execute(request).await.map_err(failure::of_request)
    }

    async fn accepted(&self, response: Response) -> Result<Response, Refusal> {
        if response.status().is_success() {
            return Ok(response);
        }
        let fault = failure::of_status(response.status(), self.is_stateful());
        let body = Box::pin(tokio::time::timeout(REFUSAL_TIMEOUT, body::whole(response, MAX_REFUSAL_BYTES)));
        Err(Refusal { fault, body: body.await.ok().and_then(Result::ok).unwrap_or_default() })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Some(ending), Ok(runtime)) = (self.end(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(ending);
        }
    }
}
