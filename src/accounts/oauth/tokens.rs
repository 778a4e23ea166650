//! The token and revocation endpoints, and the many shapes of their replies.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_events::{Timestamp, now};

use super::{Client, Network, Provider, network::Place, pkce::redemption};
use crate::{accounts::AccountError, catalog::Credential};

/// How long before its end a token is refreshed, unless that is more than half of its life.
const MARGIN: Duration = Duration::from_secs(60);

/// Where a grant is redeemed, refreshed and revoked. It is fixed when the member consents.
#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    pub name: String,
    pub client: Client,
    pub resource: String,
    token: Place,
    revocation: Option<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: Credential,
    pub refresh: Option<Credential>,
    /// Only if the provider stated one.
    pub life: Option<Life>,
    pub issuer: Issuer,
    /// When these replaced a token that the server had refused.
    pub after_refusal: Option<Timestamp>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Life {
    pub refresh_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Network {
    pub fn issuer(self, provider: &Provider, client: Client) -> Result<Issuer, AccountError> {
        let metadata = &provider.metadata;
        Ok(Issuer {
            name: metadata.issuer.clone(),
            client,
            resource: provider.resource.clone(),
            token: self.place(&metadata.token_endpoint, provider.zone)?,
            revocation: metadata
                .revocation_endpoint
                .as_ref()
                .and_then(|url| self.place(url, provider.zone).ok()),
        })
    }

    pub async fn redeem(
        self,
        issuer: Issuer,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Tokens, AccountError> {
        self.exchange(issuer, &redemption(code, verifier, redirect_uri)).await
    }

    pub async fn refresh(self, old: Tokens) -> Result<Tokens, AccountError> {
        let token = old.refresh.ok_or(AccountError::GrantRefused)?;
        let new = self
            .exchange(old.issuer, &[("grant_type", "refresh_token"), ("refresh_token", &token.0)])
            .await?;
        // A provider that does not rotate sends no refresh token.
        Ok(Tokens { refresh: new.refresh.or(Some(token)), ..new })
    }

    /// Does nothing at a provider that has no revocation endpoint (RFC 7009).
    pub async fn revoke(self, tokens: &Tokens) -> Result<(), AccountError> {
        let Some(endpoint) = &tokens.issuer.revocation else { return Ok(()) };
        // Revoking a refresh token ends its access tokens too.
        let (token, hint) = tokens
            .refresh
            .as_ref()
            .map_or((&tokens.access, "access_token"), |token| (token, "refresh_token"));
        let form = [("token", token.0.as_str()), ("token_type_hint", hint)];
        let reply =
            self.send(Method::POST, endpoint, |request| tokens.issuer.client.sign(request, &form)).await?;
        let (status, body) = (reply.status, reply.bytes().await.unwrap_or_default());
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Slack sends its errors with HTTP 200.
        if status.is_success() && body["ok"] != false { Ok(()) } else { Err(refusal(status, None)) }
    }

    async fn exchange(self, issuer: Issuer, form: &[(&str, &str)]) -> Result<Tokens, AccountError> {
        let (form, asked_at) = ([form, &[("resource", &issuer.resource)]].concat(), now());
        let reply =
            self.send(Method::POST, &issuer.token, |request| issuer.client.sign(request, &form)).await?;
        let (status, body) = (reply.status, reply.bytes().await?);
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Slack puts a user's token under `authed_user`. It and GitHub send their errors with HTTP 200.
        let grant = if body["access_token"].is_string() { &body } else { &body["authed_user"] };
        let token = |name: &str| {
            grant[name].as_str().filter(|token| !token.is_empty()).map(|token| Credential(token.into()))
        };
        let access = token("access_token").filter(|_| status.is_success() && body["ok"] != false);
        let access = access.ok_or_else(|| refusal(status, body["error"].as_str()))?;
        let seconds = grant["expires_in"].as_u64().or_else(|| grant["expires_in"].as_str()?.parse().ok());
        let seconds = seconds.filter(|seconds| (1..=u32::MAX.into()).contains(seconds));
        let life = seconds.map(Duration::from_secs).map(|life| Life {
            refresh_at: asked_at + life - MARGIN.min(life / 2),
            expires_at: asked_at + life,
        });
        Ok(Tokens { access, refresh: token("refresh_token"), life, issuer, after_refusal: None })
    }
}

/// Besides the standard's codes, these are GitHub's and Slack's.
pub(super) fn refusal(status: StatusCode, code: Option<&str>) -> AccountError {
    match code.filter(|_| !status.is_server_error()) {
        Some(
            "invalid_grant"
            | "bad_refresh_token"
            | "bad_verification_code"
            | "invalid_refresh_token"
            | "invalid_code"
            | "token_revoked"
            | "token_expired",
        ) => AccountError::GrantRefused,
        Some(
            "invalid_client"
            | "unauthorized_client"
            | "incorrect_client_credentials"
            | "invalid_client_id"
            | "bad_client_secret",
        ) => AccountError::ClientRefused,
        _ => AccountError::provider(format_args!(
            "the provider did not grant the request (HTTP {})",
            status.as_u16()
        )),
    }
}
