//! Requests to URLs that an upstream supplied. A public host cannot point the gateway at a private one.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{ACCEPT, HeaderMap},
};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::{
    accounts::AccountError,
    upstream::{check_url, http_client, is_link_local},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    Public,
    Private,
}

/// A URL, and the zone of whoever named it. An admin counts as private.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub url: Url,
    pub named_from: Zone,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Where it came from.
    pub zone: Zone,
    body: reqwest::Body,
}

#[derive(Clone, Copy)]
pub struct Network {
    pub allow_insecure: bool,
}

impl Network {
    pub fn check(self, url: &str) -> Result<Url, AccountError> {
        check_url(url, self.allow_insecure).map_err(|error| {
            AccountError::provider(format_args!("one of the provider's addresses is unusable: {error}"))
        })
    }

    pub(super) fn place(self, url: &str, named_from: Zone) -> Result<Place, AccountError> {
        Ok(Place { url: self.check(url)?, named_from })
    }

    /// Sends once, to the very addresses that were checked, and follows no redirect.
    pub(super) async fn send(
        self,
        method: Method,
        place: &Place,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, AccountError> {
        let url = self.check(place.url.as_str())?;
        let addresses = resolve(&url).await?;
        let zone = admit(place.named_from, &addresses).map_err(AccountError::provider)?;
        let pinned: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
        let builder = http_client()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .timeout(TIMEOUT)
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &pinned);
        let builder = if addresses.iter().all(IpAddr::is_loopback) { builder.no_proxy() } else { builder };
        // Building a client reads the system's certificates.
        let client = tokio::task::spawn_blocking(|| builder.build().ok()).await.ok().flatten();
        let client = client.ok_or_else(|| AccountError::provider("TLS could not be set up"))?;
        let request = fill(client.request(method, url).header(ACCEPT, "application/json"));
        let response =
            request.send().await.map_err(|_| AccountError::provider("the provider could not be reached"))?;
        Ok(Reply {
            status: response.status(),
            headers: response.headers().clone(),
            zone,
            body: response.into(),
        })
    }
}

impl Reply {
    pub async fn bytes(self) -> Result<Bytes, AccountError> {
        let body = Limited::new(self.body, MAX_REPLY_BYTES).collect().await;
        Ok(body
            .map_err(|_| AccountError::provider("the provider's reply was cut short, or too large"))?
            .to_bytes())
    }
}

async fn resolve(url: &Url) -> Result<Vec<IpAddr>, AccountError> {
    let found = match url.host() {
        Some(Host::Ipv4(address)) => return Ok(vec![address.into()]),
        Some(Host::Ipv6(address)) => return Ok(vec![address.into()]),
        _ => tokio::net::lookup_host((url.domain().unwrap_or_default(), 0)).await,
    };
    let found =
        found.map_err(|_| AccountError::provider("the provider's host name could not be resolved"))?;
    Ok(found.map(|address| address.ip()).collect())
}

/// The zone of a host with these addresses, if one in `named_from` may lead to it.
fn admit(named_from: Zone, addresses: &[IpAddr]) -> Result<Zone, &'static str> {
    let private = addresses.iter().filter(|address| !is_public(**address)).count();
    if addresses.iter().copied().any(is_link_local) {
        Err("the provider names a link-local address, which the gateway never dials")
    } else if private > 0 && named_from == Zone::Public {
        Err("a public host names a private address, which the gateway does not follow")
    } else if private == addresses.len() {
        Ok(Zone::Private)
    } else {
        Ok(Zone::Public)
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.octets() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0, 0x64, 0xff, 0x9b, 0, 0, .., a, b, c, d] | [0x20, 0x02, a, b, c, d, ..] => {
                is_public([a, b, c, d].into())
            }
            [first, ..] => first & 0xe0 == 0x20,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(named_from: Zone, addresses: &str) -> Option<Zone> {
        admit(named_from, &addresses.split(' ').map(|address| address.parse().unwrap()).collect::<Vec<_>>())
            .ok()
    }

    #[test]
    fn only_a_private_host_leads_to_a_private_one() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 ::1 :: fd00::1 \
            ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::";
        for address in private.split(' ') {
            assert_eq!(verdict(Zone::Public, address), None, "{address}");
            assert_eq!(verdict(Zone::Private, address), Some(Zone::Private), "{address}");
        }
        for address in ["192.0.2.1", "172.32.0.1", "2001:db8::1", "64:ff9b::192.0.2.1"] {
            assert_eq!(verdict(Zone::Public, address), Some(Zone::Public), "{address}");
        }
    }

    #[test]
    fn a_host_in_both_zones_gets_the_rights_of_neither() {
        assert_eq!(verdict(Zone::Public, "192.0.2.1 10.0.0.1"), None);
        assert_eq!(verdict(Zone::Private, "192.0.2.1 10.0.0.1"), Some(Zone::Public));
    }

    #[test]
    fn nothing_leads_to_a_link_local_address() {
        for addresses in ["169.254.1.1", "fe80::1", "10.0.0.1 ::ffff:169.254.1.1"] {
            assert_eq!(verdict(Zone::Private, addresses), None, "{addresses}");
        }
    }

    #[test]
    fn a_fuzzed_address_is_in_one_zone_however_ipv6_carries_it() {
        let mut fuzz = crate::fuzz::Fuzz::new(5000);
        while fuzz.goes_on() {
            let first = fuzz.pick(&[0, 9, 10, 127, 169, 172, 192, 223, 224, 255]);
            let [_, b, c, d] = fuzz.random.u32(..).to_be_bytes();
            let address = std::net::Ipv4Addr::new(first, b, c, d);
            let is_special = address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_multicast()
                || matches!(address.octets(), [0 | 255, ..] | [192, 0, 0, _]);
            assert_eq!(fuzz.accepted(is_public(address.into())), !is_special, "{address}");
            let six_to_four = format!("2002:{first:x}{b:02x}:{c:x}{d:02x}::1");
            for carrier in [format!("::ffff:{address}"), format!("64:ff9b::{address}"), six_to_four] {
                assert_eq!(is_public(carrier.parse().unwrap()), !is_special, "{carrier}");
            }
        }
    }
}
