//! Single sign-on: sends a browser to the OpenID provider, and signs it in on its return.

mod person;
mod settings;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, header::SET_COOKIE},
    response::{AppendHeaders, IntoResponse, Redirect},
    routing::get,
};
pub use person::governs;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
pub use settings::SsoSettings;
use toolgate_events::Digest;

use super::{Page, cookie::Cookie, door, same_secret};
use crate::{
    accounts::{
        AccountError,
        oauth::{Network, OpenId, Question},
    },
    api::Query,
    catalog::Credential,
    gateway::{Gateway, settings::secret_variable},
    http::{
        Problem,
        sealed::{seal, unseal},
    },
    log::random,
};

const CALLBACK_PATH: &str = "/sso/callback";
const FLOW: &str = "sso_";
/// How long a person may take at the provider.
const FLOW_LIFETIME: Duration = Duration::from_mins(15);
const CONFIGURATION_LIFETIME: Duration = Duration::from_mins(10);

/// The provider's configuration, and when it was fetched.
#[derive(Default)]
pub struct Sso(parking_lot::Mutex<Option<(Instant, Arc<OpenId>)>>);

/// Kept in a cookie, so that only the browser that began a sign-in can finish it.
#[derive(Serialize, Deserialize)]
struct Flow {
    state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
    next: String,
}

#[derive(Deserialize)]
struct Answer {
    state: String,
    code: Option<String>,
    iss: Option<String>,
}

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/sso", get(begin)).route(CALLBACK_PATH, get(finish))
}

async fn begin(State(gateway): State<Arc<Gateway>>, onward: Result<Query<door::Onward>, Problem>) -> Page {
    let [state, nonce, verifier] = [(); 3].map(|()| Digest(random()).to_string());
    let redirect_uri = format!("{}{CALLBACK_PATH}", gateway.public_url);
    let flow = Flow { state, nonce, verifier, redirect_uri, next: onward?.0.next };
    let scope = format!("openid {}", gateway.settings.sso.oidc_scopes);
    let url = provider(&gateway).await?.ask(&flow.question(), scope.trim())?;
    let sealed = seal(&gateway.log, FLOW, &flow, Some(FLOW_LIFETIME));
    let cookie = Cookie::SSO.set(&gateway, &sealed, FLOW_LIFETIME.as_secs().cast_signed());
    Ok(([(SET_COOKIE, cookie)], Redirect::to(url.as_str())).into_response())
}

async fn finish(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    answer: Result<Query<Answer>, Problem>,
) -> Page {
    let Query(Answer { state, code, iss }) = answer?;
    let refusal = |why| Problem::bad_request("invalid_request", why);
    let flow =
        Cookie::SSO.values(&gateway, &headers).find_map(|text| unseal::<Flow>(&gateway.log, FLOW, text));
    let flow = flow
        .filter(|flow| same_secret(&state, &flow.state))
        .ok_or_else(|| refusal("this answer belongs to no sign-in that this browser has under way"))?;
    let code = code.ok_or_else(|| refusal("the provider did not let you in"))?;
    let wanted = ["email", &gateway.settings.sso.oidc_groups_claim];
    let claims = provider(&gateway).await?.redeem(&flow.question(), &code, iss.as_deref(), &wanted).await?;
    let person = person::person(&gateway, &claims).ok_or_else(|| refusal("the provider named nobody"))?;
    let member = gateway.command().map_member(person).await?;
    let pass = gateway.command().open_session(member, None, |_| true).await?;
    let spent = AppendHeaders([(SET_COOKIE, Cookie::SSO.set(&gateway, "", 0))]);
    Ok((spent, door::enter(&gateway, &pass, &flow.next)).into_response())
}

async fn provider(gateway: &Gateway) -> Result<Arc<OpenId>, Problem> {
    let settings = &gateway.settings.sso;
    let (Some(issuer), Some(client_id)) = (&settings.oidc_issuer, &settings.oidc_client_id) else {
        return Err(Problem::not_found("single sign-on provider"));
    };
    let known = gateway.sso.0.lock().clone();
    if let Some((_, provider)) = known.filter(|(fetched, _)| fetched.elapsed() < CONFIGURATION_LIFETIME) {
        return Ok(provider);
    }
    let secret = secret_variable("TOOLGATE_OIDC_CLIENT_SECRET");
    let secret = secret.map(|secret| Credential(secret.expose_secret().into()));
    let network = Network { allow_insecure: gateway.settings.allow_insecure_mcp };
    let warn = |error: &AccountError| tracing::warn!("single sign-on is unavailable: {error}");
    let provider = Arc::new(OpenId::discover(network, issuer, client_id, secret).await.inspect_err(warn)?);
    *gateway.sso.0.lock() = Some((Instant::now(), provider.clone()));
    Ok(provider)
}

impl Flow {
    fn question(&self) -> Question<'_> {
        let Self { state, nonce, verifier, redirect_uri, .. } = self;
        Question { redirect_uri, state, nonce, verifier }
    }
}
