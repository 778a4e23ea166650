//! Where a code may be sent.

use url::Url;

/// Schemes that a browser handles itself, unlike an app's own.
const BUILT_IN: [&str; 11] =
    ["http", "javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "ftp", "ws", "wss"];

/// HTTPS, HTTP on this computer, or an app's own scheme (RFC 8252).
pub fn usable(uri: &str) -> Option<Url> {
    let url = Url::parse(uri).ok()?;
    let is_plain = url.fragment().is_none() && url.username().is_empty() && url.password().is_none();
    (is_plain && (is_loopback(&url) || !BUILT_IN.contains(&url.scheme()))).then_some(url)
}

/// Exactly, except that a program on this computer listens on whichever port is free.
pub fn matches(registered: &str, asked: &str) -> bool {
    let portless = |uri| {
        let mut url = usable(uri).filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    registered == asked || portless(registered).is_some_and(|url| Some(url) == portless(asked))
}

pub fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http" && crate::upstream::is_loopback(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_address_matches_only_if_no_more_than_a_loopback_port_differs() {
        let mut fuzz = crate::fuzz::Fuzz::new(3000);
        while fuzz.goes_on() {
            let registered = fuzz.pick(&[
                "http://127.0.0.1:1/a?b",
                "http://localhost/a",
                "https://a.example:1/",
                "app:/a",
            ]);
            let asked = fuzz.text(&[registered]);
            if fuzz.accepted(matches(registered, &asked)) {
                let (known, url) = (usable(registered).unwrap(), usable(&asked).unwrap());
                let place =
                    |url: &Url| format!("{} {:?} {} {:?}", url.scheme(), url.host(), url.path(), url.query());
                assert_eq!(place(&known), place(&url));
                assert!(known.port() == url.port() || known.scheme() == "http");
            }
        }
    }
}
