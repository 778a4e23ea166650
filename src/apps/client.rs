//! Who a client is: a dynamic registration (RFC 7591), or a metadata document at the URL that is its id.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_events::{Digest, now};
use url::Url;

use super::{error::OauthError, redirect};
use crate::{
    accounts::oauth::{Network, Zone},
    gateway::Gateway,
    http::{
        Problem, body,
        sealed::{seal, unseal},
    },
};

const CLIENT_ID: &str = "tg_client_";
static REGISTRATIONS: body::Bodies = body::Bodies::up_to(16 << 10);
/// The id holds them, and must fit in a URL and a cookie.
const MAX_REDIRECT_BYTES: usize = 1000;
const MAX_NAME_CHARACTERS: usize = 60;

#[derive(Serialize, Deserialize)]
pub struct Client {
    client_name: Option<String>,
    pub redirect_uris: Vec<String>,
}

#[derive(Deserialize)]
struct Document {
    client_id: String,
    token_endpoint_auth_method: Option<String>,
    #[serde(flatten)]
    client: Client,
}

/// What the log knows a client by.
pub fn fingerprint(gateway: &Gateway, client_id: &str) -> Digest {
    gateway.log.token_hash(&format!("client {client_id}"))
}

/// Anyone may register, so nothing is stored: the id is the registration, sealed.
pub async fn register(
    State(gateway): State<Arc<Gateway>>,
    body: Body,
) -> Result<(StatusCode, Json<Value>), OauthError> {
    let asked: Client = serde_json::from_slice(&REGISTRATIONS.read(body).await?)
        .map_err(|error| Problem::bad_request("invalid_client_metadata", error))?;
    let uris = &asked.redirect_uris;
    if !(1..=MAX_REDIRECT_BYTES).contains(&uris.iter().map(String::len).sum())
        || !uris.iter().all(|uri| redirect::usable(uri).is_some())
    {
        let why = format!(
            "redirect_uris: expected https://, http:// on loopback, or an app's own scheme, \
            with no fragment, and at most {MAX_REDIRECT_BYTES} bytes in all"
        );
        return Err(Problem::bad_request("invalid_redirect_uri", why).into());
    }
    let client = Client { client_name: Some(asked.name()), ..asked };
    let registered = json!({
        "client_id": seal(&gateway.log, CLIENT_ID, &client, None),
        "client_id_issued_at": now().timestamp(),
        "client_name": client.client_name,
        "redirect_uris": client.redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    Ok((StatusCode::CREATED, Json(registered)))
}

impl Client {
    /// The client, and the host that publishes its document. Only a signed-in member makes the gateway fetch one.
    pub async fn find(gateway: &Gateway, id: &str) -> Result<(Self, Option<String>), Problem> {
        let refusal = |why| Problem::bad_request("invalid_client", why);
        if let Some(client) = unseal(&gateway.log, CLIENT_ID, id) {
            return Ok((client, None));
        }
        let url = Url::parse(id).ok().filter(|url| url.as_str() == id && url.path() != "/");
        let url = url.ok_or_else(|| {
            refusal("the app is not registered here; remove this server from it, and add it again")
        })?;
        // A stranger chose this URL. Only a gateway that serves just this computer looks on this computer.
        let settings = &gateway.settings;
        let is_local = settings.public_url.is_none()
            && settings.listen.ip().is_loopback()
            && redirect::is_loopback(&url);
        let (network, host) = (Network { allow_insecure: is_local }, url.host_str().map(Into::into));
        let found =
            network.first::<Document>([url], if is_local { Zone::Private } else { Zone::Public }).await;
        let Ok(Some((document, _))) = found else {
            return Err(refusal(
                "the app's metadata document could not be read from a public https:// address",
            ));
        };
        if document.client_id != id {
            return Err(refusal("the app's metadata document describes another app"));
        }
        if document.token_endpoint_auth_method.is_some_and(|method| method != "none") {
            return Err(refusal(
                "the app wants to authenticate itself, and only public clients are supported",
            ));
        }
        Ok((document.client, host))
    }

    /// One short line, whatever the client sent.
    pub fn name(&self) -> String {
        let given = self.client_name.as_deref().unwrap_or_default().trim();
        let shown = given.chars().filter(|character| !character.is_control()).take(MAX_NAME_CHARACTERS);
        Some(shown.collect::<String>())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "an unnamed app".into())
    }
}
