//! One request to a service that is no MCP server, sent at most once and judged as a call is.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use hyper::{
    Method, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use tokio::time::timeout;

use super::body;
use crate::upstream::{
    Endpoint, UpstreamError, UpstreamLimits,
    client::MAX_CONNECT_TIME,
    error::Fault,
    network::{Network, Response},
};

pub struct Poster {
    pub(in crate::upstream) network: Network,
    pub(in crate::upstream) limits: UpstreamLimits,
}

/// A reply whose body is still to be read.
pub struct Posted {
    response: Response,
    patience: Duration,
    limit: usize,
    read: usize,
}

impl Poster {
    pub fn new(limits: UpstreamLimits) -> Result<Self, rustls::Error> {
        Ok(Self { network: Network::new(MAX_CONNECT_TIME.min(limits.call_timeout / 2))?, limits })
    }

    pub async fn post(&self, mut endpoint: Endpoint, json: Bytes) -> Result<Posted, UpstreamError> {
        endpoint.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A compressor would hold a stream's chunks back.
        endpoint.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.send(Method::POST, endpoint, json).await
    }

    pub async fn get(&self, endpoint: Endpoint) -> Result<Posted, UpstreamError> {
        self.send(Method::GET, endpoint, Bytes::new()).await
    }

    async fn send(&self, method: Method, endpoint: Endpoint, body: Bytes) -> Result<Posted, UpstreamError> {
        let (Endpoint { url, mut headers }, patience) = (endpoint, self.limits.call_timeout);
        let destination = self.network.destination(url)?;
        destination.complete(&mut headers);
        let exchange = destination.prepare(&method, &headers, body);
        let response = within(patience, destination.send(exchange)).await??;
        Ok(Posted { response, patience, limit: self.limits.max_result_bytes, read: 0 })
    }
}

impl Posted {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub fn is_event_stream(&self) -> bool {
        body::is_event_stream(&self.response)
    }

    /// The time limit is on each wait, and the size limit on all chunks together.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, UpstreamError> {
        let chunk = within(self.patience, self.response.body_mut().next()).await?.transpose()?;
        self.read += chunk.as_ref().map_or(0, Bytes::len);
        if self.read > self.limit { Err(Fault::TooLarge(self.limit).into()) } else { Ok(chunk) }
    }

    pub async fn whole(self) -> Result<Bytes, UpstreamError> {
        Ok(within(self.patience, body::whole(self.response, self.limit)).await??)
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
    timeout(patience, work).await.map_err(|_| Fault::TimedOut(patience))
}
