//! HTTP clients, and the addresses that they may reach.

use std::{net::IpAddr, time::Duration};

use reqwest::{
    Client, ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::{Host, Url};

use super::error::Fault;

/// Node and uvicorn close an idle connection after 5 s, and a call that crosses that close is lost in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// The start of every HTTP client in the program.
pub fn http_client() -> ClientBuilder {
    Client::builder().user_agent(concat!("toolgate/", env!("CARGO_PKG_VERSION")))
}

/// Connection pools that never repeat a request.
#[derive(Clone)]
pub struct Network {
    loopback: Client,
    remote: Client,
}

impl Network {
    pub fn new(connect_timeout: Duration) -> reqwest::Result<Self> {
        let builder = || {
            http_client()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                // An HTTP/2 connection carries some 100 streams, and further calls would queue behind them.
                .http1_only()
                .pool_idle_timeout(IDLE_TIMEOUT)
                .connect_timeout(connect_timeout)
                .dns_resolver(Routable)
        };
        Ok(Self { loopback: builder().no_proxy().build()?, remote: builder().build()? })
    }

    pub fn client_for(&self, url: &Url) -> &Client {
        if names_loopback(url) { &self.loopback } else { &self.remote }
    }
}

/// Resolves a name to its addresses that are not link-local. What is checked is what is dialled.
struct Routable;

impl Resolve for Routable {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(routable(found)?.into_iter()) as Addrs)
        })
    }
}

fn routable(found: impl Iterator<Item = std::net::SocketAddr>) -> Result<Vec<std::net::SocketAddr>, Fault> {
    let kept: Vec<_> = found.filter(|address| !is_link_local(address.ip())).collect();
    if kept.is_empty() { Err(Fault::LinkLocal) } else { Ok(kept) }
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        // The second form is 169.254.0.0/16 behind NAT64.
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || matches!(address.segments(), [0x64, 0xff9b, .., 0xa9fe, _])
        }
    }
}

/// A literal address never reaches the resolver, so it is checked here.
pub fn names_link_local(url: &Url) -> bool {
    literal(url).is_some_and(is_link_local)
}

pub fn names_loopback(url: &Url) -> bool {
    let top_label = url.domain().and_then(|name| name.trim_end_matches('.').rsplit('.').next());
    top_label == Some("localhost") || literal(url).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_is_known_in_every_spelling() {
        for address in ["169.254.0.1", "fe80::1", "febf::1", "::ffff:169.254.1.1", "64:ff9b::169.254.1.1"] {
            assert!(is_link_local(address.parse().unwrap()), "{address}");
        }
        for address in ["127.0.0.1", "10.0.0.1", "169.255.0.1", "::1", "fd00::1", "64:ff9b::192.0.2.1"] {
            assert!(!is_link_local(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_routable_addresses() {
        let [near, far] = ["[fe80::1]:0", "192.0.2.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(routable([near, far].into_iter()).unwrap(), [far]);
        assert!(matches!(routable([near].into_iter()), Err(Fault::LinkLocal)));
    }

    #[test]
    fn loopback_is_known_by_name_and_by_number() {
        let loopback = |host| names_loopback(&format!("http://{host}/").parse().unwrap());
        for host in ["localhost", "LOCALHOST.", "a.localhost", "127.1.2.3", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(loopback(host), "{host}");
        }
        for host in ["localhost.example.com", "notlocalhost", "10.0.0.1"] {
            assert!(!loopback(host), "{host}");
        }
    }
}
