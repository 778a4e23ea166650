//! A provider's URL and API key, as the vault holds them.

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::upstream::{Endpoint, check_header, check_url, names_loopback};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ProviderConnection {
    pub base_url: String,
    pub api_key: Option<String>,
}

impl ProviderConnection {
    /// Where completions are asked for. Loopback may use `http://` even if nothing else may.
    pub fn endpoint(&self, allow_insecure: bool) -> Result<Endpoint, String> {
        const ADVICE: &str = "write it like https://example.com/v1";
        let parsed = Url::parse(&self.base_url).map_err(|error| format!("base_url: {error}; {ADVICE}"))?;
        let mut url = check_url(&self.base_url, allow_insecure || names_loopback(&parsed))
            .map_err(|error| format!("base_url: {error}"))?;
        let base = parsed.path().trim_end_matches('/');
        if base.ends_with("/chat/completions") {
            return Err(format!("base_url: leave out /chat/completions; {ADVICE}"));
        }
        url.set_path(&format!("{base}/chat/completions"));
        let header = self.api_key.as_ref().map(|key| check_header("authorization", &format!("Bearer {key}")));
        let header = header.transpose().map_err(|_| "api_key: it holds a control character")?;
        Ok(Endpoint { url, headers: HeaderMap::from_iter(header) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_do_without_tls() {
        let url = |base_url: &str| {
            let endpoint = ProviderConnection { base_url: base_url.into(), api_key: None }.endpoint(false);
            endpoint.map(|endpoint| endpoint.url.to_string())
        };
        assert_eq!(url("http://localhost:8080").unwrap(), "http://localhost:8080/chat/completions");
        assert_eq!(
            url("https://example.com/v1/?v=2").unwrap(),
            "https://example.com/v1/chat/completions?v=2"
        );
        assert!(url("http://example.com/v1").unwrap_err().contains("https://"));
        assert!(url("https://example.com/v1/chat/completions").unwrap_err().contains("leave out"));
    }
}
