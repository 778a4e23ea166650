//! One request to a service that is no MCP server, sent at most once and judged as a call is.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{
    RequestBuilder, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap},
};
use tokio::time::timeout;

use super::{body, failure};
use crate::upstream::{
    Endpoint, UpstreamError, UpstreamLimits, client::MAX_CONNECT_TIME, error::Fault, network::Network,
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
    pub fn new(limits: UpstreamLimits) -> reqwest::Result<Self> {
        Ok(Self { network: Network::new(MAX_CONNECT_TIME.min(limits.call_timeout / 2))?, limits })
    }

    pub async fn post(&self, endpoint: Endpoint, json: Bytes) -> Result<Posted, UpstreamError> {
        let request = self.network.client_for(&endpoint.url).post(endpoint.url).headers(endpoint.headers);
        // A compressor would hold a stream's chunks back.
        let request = request.header(CONTENT_TYPE, "application/json").header(ACCEPT_ENCODING, "identity");
        self.send(request.body(json)).await
    }

    pub async fn get(&self, endpoint: Endpoint) -> Result<Posted, UpstreamError> {
        self.send(self.network.client_for(&endpoint.url).get(endpoint.url).headers(endpoint.headers)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Posted, UpstreamError> {
        let patience = self.limits.call_timeout;
        let response = within(patience, request.send()).await?.map_err(failure::of_request)?;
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
        let chunk = within(self.patience, self.response.chunk()).await?.map_err(failure::of_body)?;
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
