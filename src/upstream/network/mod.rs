//! HTTP/1.1 to upstreams, over pooled connections. A request that may have been written is never repeated.

mod addresses;
mod chunks;
mod connection;
mod dialer;
mod exchange;
mod pool;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

pub use addresses::{is_link_local, is_loopback, names_link_local, names_loopback};
use bytes::Bytes;
pub use chunks::Chunks;
use dashmap::DashMap;
use dialer::Dialer;
pub use exchange::Exchange;
use hyper::{
    HeaderMap, Method,
    header::{ACCEPT, ACCEPT_ENCODING, HOST, HeaderName, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT},
};
use pool::Pool;
use url::{Origin, Position, Url};

use super::error::Fault;

const NAME: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

pub type Response = hyper::Response<Chunks>;

/// The start of every HTTP client in the program that carries no calls.
pub fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().user_agent(NAME)
}

/// A pool for each origin. There is no HTTP/2: a connection carries some 100 streams, and more would queue.
#[derive(Clone)]
pub struct Network {
    dialer: Dialer,
    pools: Arc<DashMap<Origin, Arc<Pool>>>,
}

/// A URL, ready for requests.
#[derive(Clone)]
pub struct Destination {
    pub url: Url,
    pool: Arc<Pool>,
}

impl Network {
    pub fn new(connect_timeout: Duration) -> Result<Self, rustls::Error> {
        Ok(Self { dialer: Dialer::new(connect_timeout)?, pools: Arc::default() })
    }

    pub fn destination(&self, url: Url) -> Result<Destination, Fault> {
        if names_link_local(&url) {
            return Err(Fault::LinkLocal);
        }
        let root = url.origin().ascii_serialization().parse();
        let root = root.map_err(|_| Fault::Unreachable("the URL cannot be sent in HTTP"))?;
        let open = || Pool::new(self.dialer.route(root, names_loopback(&url)));
        let pool = self.pools.entry(url.origin()).or_insert_with(open).clone();
        Ok(Destination { url, pool })
    }
}

impl Destination {
    /// Adds the headers that every request to this origin carries.
    pub fn complete(&self, headers: &mut HeaderMap) {
        let host = HeaderValue::from_str(&self.url[Position::BeforeHost..Position::AfterPort]);
        headers.insert(HOST, host.expect("a URL is ASCII"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(NAME));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        let credential = self.pool.route.forwarder().and_then(|proxy| proxy.basic_auth());
        headers.extend(credential.map(|credential| (PROXY_AUTHORIZATION, credential.clone())));
    }

    pub fn prepare<'a>(
        &self,
        method: &Method,
        headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
        body: Bytes,
    ) -> Exchange {
        let is_forwarded = self.pool.route.forwarder().is_some();
        let from = if is_forwarded { Position::BeforeScheme } else { Position::BeforePath };
        Exchange::new(method, &self.url[from..Position::AfterQuery], headers, body)
    }

    pub async fn send(&self, exchange: Exchange) -> Result<Response, Fault> {
        exchange.run(self.pool.lease().await?).await.map(Chunks::of)
    }
}
