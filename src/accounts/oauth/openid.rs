//! OpenID Connect: asks a provider who someone is.

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{
    Client, Network, Zone,
    discovery::Metadata,
    id_token::{self, Expected},
    pkce::{code_request, redemption},
    tokens::refusal,
};
use crate::{accounts::AccountError, catalog::Credential};

pub struct OpenId {
    network: Network,
    configuration: Configuration,
    zone: Zone,
    client: Client,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    metadata: Metadata,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

/// What ties one sign-in's answer to its question.
pub struct Question<'a> {
    pub redirect_uri: &'a str,
    pub state: &'a str,
    pub nonce: &'a str,
    pub verifier: &'a str,
}

/// What the checked ID token says, and what the UserInfo endpoint adds.
pub struct Claims([Value; 2]);

impl Claims {
    /// The document that has this claim, so that related claims come from the same one.
    pub fn beside(&self, claim: &str) -> &Value {
        self.0.iter().find(|source| !source[claim].is_null()).unwrap_or(&Value::Null)
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.beside(claim)[claim].as_str().filter(|text| !text.trim().is_empty())
    }
}

impl OpenId {
    pub async fn discover(
        network: Network,
        issuer: &Url,
        client_id: &str,
        secret: Option<Credential>,
    ) -> Result<Self, AccountError> {
        let issuer = issuer.as_str().trim_end_matches('/');
        let url = network.check(&format!("{issuer}/.well-known/openid-configuration"))?;
        let found = network.first::<Configuration>([url], Zone::Private).await?;
        let (configuration, zone) =
            found.ok_or_else(|| AccountError::provider("the provider publishes no OpenID configuration"))?;
        if configuration.metadata.issuer.trim_end_matches('/') != issuer {
            return Err(AccountError::provider("the provider's configuration names another issuer"));
        }
        let client = Client::registered_by_hand(client_id, secret, &configuration.metadata);
        Ok(Self { network, configuration, zone, client })
    }

    /// The provider's page for the person.
    pub fn ask(&self, question: &Question<'_>, scope: &str) -> Result<Url, AccountError> {
        let mut url = self.network.check(&self.configuration.metadata.authorization_endpoint)?;
        url.query_pairs_mut()
            .extend_pairs(code_request(
                &self.client,
                question.redirect_uri,
                question.state,
                question.verifier,
            ))
            .extend_pairs([("scope", scope), ("nonce", question.nonce)]);
        Ok(url)
    }

    /// UserInfo is asked only if the ID token lacks one of the `wanted` claims.
    pub async fn redeem(
        &self,
        question: &Question<'_>,
        code: &str,
        named_issuer: Option<&str>,
        wanted: &[&str],
    ) -> Result<Claims, AccountError> {
        let Configuration { metadata, jwks_uri, userinfo_endpoint } = &self.configuration;
        let sends_issuer = metadata.authorization_response_iss_parameter_supported;
        if named_issuer.map_or(sends_issuer, |named| named != metadata.issuer) {
            return Err(AccountError::provider("the answer does not name the provider that was asked"));
        }
        let form = redemption(code, question.verifier, question.redirect_uri);
        let sign = |request| self.client.sign(request, &form);
        let tokens = self.fetch(Method::POST, &metadata.token_endpoint, sign).await?;
        let token = |name: &str| tokens[name].as_str().unwrap_or_default();
        let keys = self.fetch(Method::GET, jwks_uri, |request| request).await?;
        let expected =
            Expected { issuer: &metadata.issuer, client_id: &self.client.id, nonce: question.nonce };
        let claims = id_token::check(token("id_token"), &keys, &expected)
            .map_err(|fault| AccountError::provider(format_args!("the provider's ID token {fault}")))?;
        let lacks = wanted.iter().any(|claim| claims[*claim].is_null());
        let Some(endpoint) = userinfo_endpoint.as_ref().filter(|_| lacks) else {
            return Ok(Claims([claims, Value::Null]));
        };
        let more =
            self.fetch(Method::GET, endpoint, |request| request.bearer_auth(token("access_token"))).await?;
        if more["sub"] != claims["sub"] {
            return Err(AccountError::provider("the provider's UserInfo describes someone else"));
        }
        Ok(Claims([claims, more]))
    }

    async fn fetch(
        &self,
        method: Method,
        url: &str,
        fill: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder,
    ) -> Result<Value, AccountError> {
        let reply = self.network.send(method, &self.network.place(url, self.zone)?, fill).await?;
        let status = reply.status;
        let body: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        if status.is_success() { Ok(body) } else { Err(refusal(status, body["error"].as_str())) }
    }
}
