//! The addresses that an upstream may be reached at.

use std::net::{IpAddr, SocketAddr};

use url::{Host, Url};

use crate::upstream::error::Fault;

/// A name's addresses that are not link-local. What is checked is what is dialled.
pub async fn resolve(name: &str) -> Result<Vec<SocketAddr>, Fault> {
    let found = tokio::net::lookup_host((name, 0)).await;
    routable(found.map_err(|_| Fault::Unreachable("the host name could not be resolved"))?)
}

fn routable(found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, Fault> {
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

/// Certainly this machine, so it may be trusted with a secret.
pub fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost") || literal(url).is_some_and(|ip| ip.is_loopback())
}

/// Also the spellings that usually lead to this machine.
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
