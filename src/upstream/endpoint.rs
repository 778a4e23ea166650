//! Where an upstream is, and the checks on what an admin may say about that.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Program, network};

#[derive(Clone)]
pub enum Target {
    /// Streamable HTTP of either era or, failing that, HTTP+SSE.
    Http(Endpoint),
    Sse(Endpoint),
    Stdio(Program),
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    /// Credentials, marked sensitive. They go to the URL's origin only.
    pub headers: HeaderMap,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("the URL is not valid ({0}); write it like https://example.com/mcp")]
    Invalid(#[from] url::ParseError),
    #[error("the URL must start with https://")]
    Scheme,
    #[error(
        "the URL must start with https://; for local development, ALLOW_INSECURE_MCP=true permits http://"
    )]
    Insecure,
    #[error("the URL must not hold a user name or password; give the credential as a token or a header")]
    UserInfo,
    #[error("the URL names a link-local address, where cloud metadata services live; use a routable one")]
    LinkLocal,
}

pub fn check_url(url: &str, allow_insecure: bool) -> Result<Url, UrlError> {
    let url = Url::parse(url)?;
    match url.scheme() {
        "http" | "https" if network::names_link_local(&url) => Err(UrlError::LinkLocal),
        "http" | "https" if !url.username().is_empty() || url.password().is_some() => Err(UrlError::UserInfo),
        "http" if !allow_insecure => Err(UrlError::Insecure),
        "http" | "https" => Ok(url),
        _ => Err(UrlError::Scheme),
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    // Not quoted, since a whole "Name: secret" line is a likely mistake.
    #[error("a header name may hold only letters, digits and punctuation such as - and _")]
    Name,
    #[error(
        "the value of the header {0} holds a line break, or another character that is not printable ASCII"
    )]
    Value(HeaderName),
    #[error("the header {0} is set by the gateway itself; leave it out")]
    Reserved(HeaderName),
}

const RESERVED: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Checks a header that an admin gave, and marks its value sensitive.
pub fn check_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), HeaderError> {
    let name = HeaderName::try_from(name).map_err(|_| HeaderError::Name)?;
    if RESERVED.contains(&name.as_str()) || name.as_str().starts_with("mcp-param-") {
        return Err(HeaderError::Reserved(name));
    }
    let Ok(mut value) = HeaderValue::try_from(value) else { return Err(HeaderError::Value(name)) };
    value.set_sensitive(true);
    Ok((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_needs_the_switch() {
        assert!(check_url("https://example.com/mcp?tools=all", false).is_ok());
        assert!(check_url("http://10.0.0.1/mcp", true).is_ok());
        let error = check_url("http://localhost/mcp", false).unwrap_err();
        assert!(error.to_string().contains("ALLOW_INSECURE_MCP=true"));
    }

    #[test]
    fn some_urls_are_always_refused() {
        for (url, expected) in [
            ("example.com/mcp", UrlError::Invalid(url::ParseError::RelativeUrlWithoutBase)),
            ("file:///mcp", UrlError::Scheme),
            ("https://admin@example.com", UrlError::UserInfo),
            ("https://:secret@example.com", UrlError::UserInfo),
            ("https://169.254.1.1/", UrlError::LinkLocal),
            ("http://0xa9fe0101/", UrlError::LinkLocal),
            ("https://[fe80::1]/", UrlError::LinkLocal),
        ] {
            assert_eq!(check_url(url, true), Err(expected), "{url}");
        }
    }

    #[test]
    fn a_header_is_sensitive_and_its_refusal_keeps_the_secret() {
        assert!(check_header("X-Api-Key", "secret").unwrap().1.is_sensitive());
        for (name, value) in [
            ("X-Key: secret", ""),
            ("X-Key", "secret\r\nHost: other"),
            ("Mcp-Session-Id", "secret"),
            ("Mcp-Param-Owner", "secret"),
            ("HOST", "secret"),
        ] {
            assert!(!check_header(name, value).unwrap_err().to_string().contains("secret"), "{name}");
        }
    }
}
