//! Keeps other sites' pages out, including those that point their own name at this address.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
};
use url::Url;

use super::Problem;
use crate::gateway::Gateway;

pub async fn refuse_foreign(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
) -> Result<Request, Problem> {
    check(&gateway, request.headers()).map(|()| request)
}

pub fn check(gateway: &Gateway, headers: &HeaderMap) -> Result<(), Problem> {
    let settings = &gateway.settings;
    let site =
        Site { public_url: settings.public_url.as_ref(), loopback_only: settings.listen.ip().is_loopback() };
    site.check(headers)
}

struct Site<'a> {
    public_url: Option<&'a Url>,
    loopback_only: bool,
}

impl Site<'_> {
    fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(host) = host.filter(|host| self.answers_to(host.host())) else {
            let detail =
                "the Host header does not name this gateway; start it with --public-url to serve that name";
            return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_host", detail));
        };
        match headers.get(header::ORIGIN).map(|origin| origin.to_str().unwrap_or_default()) {
            Some(origin) if !self.is_own(origin, &host) => {
                let detail = "the Origin header names another site, whose pages may not call this gateway";
                Err(Problem::new(StatusCode::FORBIDDEN, "foreign_origin", detail))
            }
            _ => Ok(()),
        }
    }

    /// Rebinding takes a name, so a gateway on a network may answer to any of its addresses.
    fn answers_to(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.loopback_only)
            || host.eq_ignore_ascii_case("localhost")
            || self.public_url.and_then(Url::host_str).is_some_and(|public| host.eq_ignore_ascii_case(public))
    }

    fn is_own(&self, origin: &str, host: &Authority) -> bool {
        origin.strip_prefix("http://").is_some_and(|authority| host == authority)
            || self.public_url.is_some_and(|url| url.origin().ascii_serialization() == origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(site: &Site<'_>, host: &str, origin: Option<&str>) -> &'static str {
        let mut headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
        headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
        site.check(&headers).map_or_else(|problem| problem.code, |()| "ok")
    }

    #[test]
    fn a_local_gateway_answers_only_to_loopback() {
        let site = Site { public_url: None, loopback_only: true };
        for (host, origin, expected) in [
            ("127.0.0.1:7420", None, "ok"),
            ("[::1]:7420", None, "ok"),
            ("LocalHost:7420", Some("http://localhost:7420"), "ok"),
            ("localhost:7420", Some("http://localhost:3000"), "foreign_origin"),
            ("localhost:7420", Some("null"), "foreign_origin"),
            ("localhost.example:7420", Some("http://localhost.example:7420"), "foreign_host"),
            ("192.0.2.1:7420", None, "foreign_host"),
        ] {
            assert_eq!(verdict(&site, host, origin), expected, "{host} {origin:?}");
        }
    }

    #[test]
    fn a_shared_gateway_answers_to_its_public_name_and_its_addresses() {
        let url = "https://gate.example".parse().unwrap();
        let site = Site { public_url: Some(&url), loopback_only: false };
        assert_eq!(verdict(&site, "gate.example", Some("https://gate.example")), "ok");
        assert_eq!(verdict(&site, "192.0.2.1:7420", None), "ok");
        assert_eq!(verdict(&site, "other.example", None), "foreign_host");
        assert_eq!(verdict(&site, "gate.example", Some("https://other.example")), "foreign_origin");
    }
}
