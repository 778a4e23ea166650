//! From a server's 401 to its authorization server (RFC 9728, RFC 8414 and OpenID Connect Discovery).

use std::collections::BTreeSet;

use reqwest::{
    Method,
    header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{
    Network,
    network::{Place, Zone},
};
use crate::accounts::AccountError;

pub struct Provider {
    pub metadata: Metadata,
    /// Where the metadata came from.
    pub(super) zone: Zone,
    pub(super) resource: String,
    /// What the server asks for.
    scopes: Vec<String>,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
    #[serde(default)]
    pub client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

impl Provider {
    /// The preset's scopes or else the server's, those that the account lacked, and one for a refresh token if need be.
    pub fn scope(&self, of_preset: Option<&[String]>, lacking: &BTreeSet<String>) -> String {
        const OFFLINE: &str = "offline_access";
        let usual = of_preset.unwrap_or(&self.scopes);
        let more = lacking.iter().filter(|scope| !usual.contains(scope));
        let mut scopes: Vec<_> = usual.iter().chain(more).map(String::as_str).collect();
        if !scopes.is_empty() && !scopes.contains(&OFFLINE) && self.supports(OFFLINE) {
            scopes.push(OFFLINE);
        }
        scopes.join(" ")
    }

    pub fn is_openid(&self) -> bool {
        self.supports("openid")
    }

    fn supports(&self, scope: &str) -> bool {
        self.metadata.scopes_supported.iter().flatten().any(|supported| supported == scope)
    }
}

impl Network {
    pub async fn discover(
        self,
        url: &str,
        mut headers: HeaderMap,
        fallback: Option<&Value>,
    ) -> Result<Provider, AccountError> {
        let server = self.place(url, Zone::Private)?;
        headers
            .insert(ACCEPT, "application/json, text/event-stream".try_into().expect("it is a header value"));
        let probe = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"});
        let reply = self.send(Method::POST, &server, |request| request.headers(headers).json(&probe)).await?;
        let challenges = reply.headers.get_all(WWW_AUTHENTICATE);
        let asked = |name| challenges.iter().find_map(|challenge| parameter(challenge.to_str().ok()?, name));

        let named = asked("resource_metadata").map(|url| self.check(&url)).transpose()?;
        let candidates = named.into_iter().chain(resource_documents(&server.url));
        let (resource, zone) = match self.first::<Resource>(candidates, reply.zone).await? {
            Some(found) => found,
            None => (Resource::implied_by(&server.url), reply.zone),
        };
        if !Url::parse(&resource.resource).is_ok_and(|resource| covers(&resource, &server.url)) {
            return Err(AccountError::provider("the server's OAuth metadata describes another server"));
        }
        let (metadata, zone) = self.metadata(&resource, zone, fallback).await?;
        if metadata.code_challenge_methods_supported.as_ref().is_some_and(|all| !all.contains(&"S256".into()))
        {
            return Err(AccountError::provider("the provider does not support PKCE with S256"));
        }
        let challenged = asked("scope").map(|scope| scope.split_whitespace().map(Into::into).collect());
        let scopes = challenged.or(resource.scopes_supported).unwrap_or_default();
        Ok(Provider { metadata, zone, resource: resource.resource, scopes })
    }

    async fn metadata(
        self,
        resource: &Resource,
        zone: Zone,
        fallback: Option<&Value>,
    ) -> Result<(Metadata, Zone), AccountError> {
        const NONE: &str = "the server publishes no OAuth metadata; connect with a token instead";
        let issuer = resource.authorization_servers.first().ok_or_else(|| AccountError::provider(NONE))?;
        match self.first::<Metadata>(issuer_documents(&self.check(issuer)?), zone).await? {
            Some(found) if found.0.issuer.trim_end_matches('/') == issuer.trim_end_matches('/') => Ok(found),
            Some(_) => Err(AccountError::provider("the provider's metadata names another issuer")),
            None => {
                let metadata = fallback.and_then(|fallback| Metadata::deserialize(fallback).ok());
                Ok((metadata.ok_or_else(|| AccountError::provider(NONE))?, Zone::Public))
            }
        }
    }

    /// The first of these documents that can be read, and where it came from.
    pub async fn first<T: DeserializeOwned>(
        self,
        candidates: impl IntoIterator<Item = Url>,
        named_from: Zone,
    ) -> Result<Option<(T, Zone)>, AccountError> {
        for url in candidates {
            let reply = self.send(Method::GET, &Place { url, named_from }, |request| request).await?;
            let zone = reply.zone;
            if reply.status.is_success()
                && let Ok(document) = serde_json::from_slice(&reply.bytes().await?)
            {
                return Ok(Some((document, zone)));
            }
        }
        Ok(None)
    }
}

impl Resource {
    /// Before resource metadata, a server was its own authorization server.
    fn implied_by(server: &Url) -> Self {
        Self {
            resource: at(server, server.path()).into(),
            authorization_servers: vec![server.origin().ascii_serialization()],
            scopes_supported: None,
        }
    }
}

fn resource_documents(server: &Url) -> [Url; 2] {
    [server.path().trim_end_matches('/'), ""]
        .map(|path| at(server, &format!("/.well-known/oauth-protected-resource{path}")))
}

fn issuer_documents(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    paths.iter().map(|path| at(issuer, path)).collect()
}

fn at(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Otherwise a server could have a token issued for another server, and be handed it.
fn covers(resource: &Url, server: &Url) -> bool {
    let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == server.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// One parameter of a `WWW-Authenticate` header.
pub fn parameter(challenge: &str, wanted: &str) -> Option<String> {
    let mut rest = challenge;
    loop {
        let (before, after) = rest.split_once('=')?;
        let mut characters = after.trim_start().chars();
        let is_quoted = characters.as_str().starts_with('"') && characters.next().is_some();
        let mut value = String::new();
        while let Some(character) = characters.next() {
            match character {
                '"' if is_quoted => break,
                ',' | ' ' | '\t' if !is_quoted => break,
                '\\' if is_quoted => value.extend(characters.next()),
                other => value.push(other),
            }
        }
        if before.trim_end().rsplit([' ', '\t', ',']).next()?.eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        rest = characters.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_not_found_inside_another() {
        let challenge =
            r#"Basic realm=x, Bearer error_description="no \"scope=a\", sorry",Scope = "b c", extra=d"#;
        assert_eq!(parameter(challenge, "scope").as_deref(), Some("b c"));
        assert_eq!(parameter(challenge, "extra").as_deref(), Some("d"));
        assert_eq!(parameter(challenge, "error"), None);
    }

    #[test]
    fn a_resource_covers_only_its_own_origin_and_paths() {
        let covered = |resource: &str| {
            covers(&resource.parse().unwrap(), &"https://a.example/v2/mcp?x=1".parse().unwrap())
        };
        assert!(covered("https://a.example") && covered("https://a.example/v2/mcp/"));
        assert!(!covered("https://b.example/v2/mcp") && !covered("https://a.example/v2/m"));
    }
}
