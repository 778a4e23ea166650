//! The token and revocation endpoints. Every token stands for a grant, and works only while that does.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_events::{Digest, TokenId};
use url::Url;

use super::{client::fingerprint, error::OauthError, metadata};
use crate::{
    accounts::oauth::pkce,
    commands::{Command, CommandError, Committed, Precondition, apps::Consent},
    gateway::{Gateway, Work},
    http::{
        Problem, Throttle, body,
        sealed::{seal, unseal},
    },
    log::Log,
};

/// It seals the grant's id.
pub const ACCESS_TOKEN: &str = "tg_access_";
/// It seals the grant's id, and how often that had been refreshed.
const REFRESH_TOKEN: &str = "tg_refresh_";
const CODE: &str = "tg_code_";
const CODE_LIFETIME: Duration = Duration::from_mins(2);
const REFRESH_LIFETIME: Duration = Duration::from_hours(90 * 24);

#[derive(Serialize, Deserialize)]
pub struct Code {
    pub consent: Consent,
    pub redirect_uri: Url,
    pub challenge: Digest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    grant_type: String,
    client_id: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<Url>,
    refresh_token: String,
    resource: Option<String>,
}

impl Code {
    pub fn sealed(&self, gateway: &Gateway) -> String {
        seal(&gateway.log, CODE, self, Some(CODE_LIFETIME))
    }
}

/// Each refresh is an event that is kept for ever, so a client must not refresh in a loop.
pub fn refresh_throttle(log: &Log, work: &Work, access_lifetime: Duration) -> Throttle<TokenId> {
    Throttle::open(log, "refreshes", work, 10, access_lifetime / 8)
}

pub async fn grant(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<Json<Value>, OauthError> {
    let issuer = metadata::issuer(&gateway, request.headers());
    let asked: Asked = body::form(request).await?;
    metadata::check_resource(&issuer, asked.resource.as_deref())?;
    let (id, outcome) = match asked.grant_type.as_str() {
        "authorization_code" => redeem(&gateway, &asked).await?,
        "refresh_token" => refresh(&gateway, &asked).await?,
        _ => {
            let why = "grant_type is authorization_code or refresh_token";
            return Err(Problem::bad_request("unsupported_grant_type", why).into());
        }
    };
    let view = outcome.map_err(|error| match error {
        CommandError::Log(error) => error.into(),
        _ => invalid_grant("the grant has ended; ask the member again"),
    })?;
    let grant = &view.tokens[&id];
    if grant.revoked {
        return Err(
            invalid_grant("this was used before, so its grant is revoked; ask the member again").into()
        );
    }
    let life = gateway.settings.app_token_lifetime;
    Ok(Json(json!({
        "token_type": "Bearer",
        "access_token": seal(&gateway.log, ACCESS_TOKEN, &id, Some(life)),
        "expires_in": life.as_secs(),
        "refresh_token": seal(&gateway.log, REFRESH_TOKEN, &(id, grant.refreshes), Some(REFRESH_LIFETIME)),
    })))
}

async fn redeem(gateway: &Gateway, asked: &Asked) -> Result<(TokenId, Committed), Problem> {
    let Code { consent, redirect_uri, challenge } = unseal(&gateway.log, CODE, &asked.code)
        .ok_or_else(|| invalid_grant("the code has expired, or is not from this gateway"))?;
    if consent.app != fingerprint(gateway, &asked.client_id)
        || asked.redirect_uri.as_ref().is_some_and(|uri| *uri != redirect_uri)
    {
        return Err(invalid_grant("the code is for another client_id or redirect_uri"));
    }
    if !(43..=128).contains(&asked.code_verifier.len()) || pkce::challenge(&asked.code_verifier) != challenge
    {
        return Err(invalid_grant("the code_verifier does not fit the code_challenge"));
    }
    let command = Command::new(gateway.log.clone(), Some(consent.by), Precondition::default());
    Ok((consent.token, command.authorize_app(&consent).await))
}

async fn refresh(gateway: &Gateway, asked: &Asked) -> Result<(TokenId, Committed), Problem> {
    let (id, refreshes): (TokenId, u64) = unseal(&gateway.log, REFRESH_TOKEN, &asked.refresh_token)
        .ok_or_else(|| invalid_grant("the refresh token has expired, or is not from this gateway"))?;
    let app = Some(fingerprint(gateway, &asked.client_id));
    let grant = gateway.view().tokens.get(&id).filter(|grant| grant.issued.app == app).cloned();
    let grant = grant.ok_or_else(|| invalid_grant("the refresh token is for another client_id"))?;
    if !grant.revoked && grant.refreshes == refreshes && !gateway.refreshes.admit(id).await? {
        let why = "this grant is refreshed too often; use its access token until that expires";
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "throttled", why));
    }
    Ok((id, gateway.command().refresh_app(id, refreshes).await))
}

/// Either token ends the whole grant. An unknown one is no error (RFC 7009).
pub async fn revoke(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<(), OauthError> {
    #[derive(Deserialize)]
    struct Revocation {
        token: String,
    }
    let Revocation { token } = body::form(request).await?;
    let refreshed = unseal::<(TokenId, u64)>(&gateway.log, REFRESH_TOKEN, &token).map(|(id, _)| id);
    if let Some(id) = refreshed.or_else(|| unseal(&gateway.log, ACCESS_TOKEN, &token)) {
        gateway.command().revoke_token(id).await.map_err(Problem::from)?;
    }
    Ok(())
}

fn invalid_grant(why: &str) -> Problem {
    Problem::bad_request("invalid_grant", why)
}
