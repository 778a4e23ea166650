//! Opens connections: directly, or through the proxy that the environment names.

use std::{error::Error, io, net::SocketAddr, sync::Arc, time::Duration, vec};

use hyper::{Uri, http::uri::Scheme, rt};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{HttpConnector, dns::Name, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tower::{BoxError, ServiceExt, service_fn};

use super::addresses;
use crate::upstream::error::Fault;

/// After this long in silence, and again at this interval, TCP asks whether the server is still there.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub trait Socket: rt::Read + rt::Write + Send + Sync + Unpin {}

impl<T: rt::Read + rt::Write + Send + Sync + Unpin> Socket for T {}

#[derive(Clone)]
pub struct Dialer {
    tls: Arc<ClientConfig>,
    proxies: Arc<Matcher>,
    timeout: Duration,
}

/// The way to one origin.
pub struct Route {
    dialer: Dialer,
    origin: Uri,
    proxy: Option<Intercept>,
}

impl Dialer {
    pub fn new(timeout: Duration) -> Result<Self, rustls::Error> {
        let mut tls = ClientConfig::with_platform_verifier()?;
        tls.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self { tls: tls.into(), proxies: Matcher::from_env().into(), timeout })
    }

    pub fn route(&self, origin: Uri, is_loopback: bool) -> Route {
        Route {
            dialer: self.clone(),
            proxy: self.proxies.intercept(&origin).filter(|_| !is_loopback),
            origin,
        }
    }
}

impl Route {
    /// The proxy that reads each request and passes it on. For TLS, a proxy only opens a tunnel.
    pub fn forwarder(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.origin.scheme() == Some(&Scheme::HTTP))
    }

    /// A failure here proves that nothing was sent.
    pub async fn dial(&self) -> Result<Box<dyn Socket>, Fault> {
        match tokio::time::timeout(self.dialer.timeout, self.open()).await {
            Ok(opened) => opened.map_err(|error| explain(&*error)),
            Err(_) => Err(explain(&io::Error::from(io::ErrorKind::TimedOut))),
        }
    }

    async fn open(&self) -> Result<Box<dyn Socket>, BoxError> {
        let Dialer { tls, timeout, .. } = &self.dialer;
        let mut tcp = HttpConnector::new_with_resolver(service_fn(resolve));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Divided among a name's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(*timeout));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        // TCP does not ask while a request is unacknowledged.
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        let (direct, origin) = (HttpsConnector::from((tcp, tls.clone())), self.origin.clone());
        Ok(match (self.forwarder(), &self.proxy) {
            (Some(proxy), _) => Box::new(direct.oneshot(proxy.uri().clone()).await?),
            (None, Some(proxy)) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), direct);
                let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                Box::new(HttpsConnector::from((tunnel, tls.clone())).oneshot(origin).await?)
            }
            (None, None) => Box::new(direct.oneshot(origin).await?),
        })
    }
}

async fn resolve(name: Name) -> Result<vec::IntoIter<SocketAddr>, Fault> {
    addresses::resolve(name.as_str()).await.map(Vec::into_iter)
}

/// A library's own message is never passed on, since it may quote the URL.
fn explain(error: &(dyn Error + 'static)) -> Fault {
    if let Some(fault) = find::<Fault>(error) {
        return *fault;
    }
    Fault::Unreachable(match (find::<rustls::Error>(error), find::<io::Error>(error).map(io::Error::kind)) {
        (Some(rustls::Error::InvalidCertificate(_)), _) => {
            "the TLS certificate is untrusted, expired or made out to another host"
        }
        (Some(_), _) => "the TLS handshake failed; check that the port serves HTTPS",
        (_, Some(io::ErrorKind::TimedOut)) => "the attempt to connect timed out",
        (_, Some(io::ErrorKind::ConnectionRefused)) => "the connection was refused",
        (_, Some(io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable)) => {
            "there is no route to the host"
        }
        _ => "no connection could be made",
    })
}

fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), inner).find_map(|error| error.downcast_ref())
}
