//! Who the gateway is to a provider, and how it proves that.

use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::{Network, Provider, discovery::Metadata};
use crate::{accounts::AccountError, catalog::Credential};

pub const DOCUMENT_PATH: &str = "/client-metadata.json";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<Credential>,
    /// Whether an admin registered it.
    pub by_hand: bool,
    /// Whether the secret goes in a header rather than the form.
    basic: bool,
}

/// A client belongs to one issuer, and its secret goes to no other.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub issuer: String,
    pub redirect_uri: String,
    pub client: Client,
}

/// The gateway's description of itself, for a registration or a client metadata document.
pub fn document(redirect_uri: &str) -> Value {
    json!({
        "client_name": "toolgate",
        "application_type": if redirect_uri.starts_with("https://") { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    })
}

impl Client {
    pub fn registered_by_hand(id: &str, secret: Option<Credential>, metadata: &Metadata) -> Self {
        Self { id: id.into(), secret, by_hand: true, basic: metadata.first_of(&[POST, BASIC]) == BASIC }
    }

    pub fn of_document(public_url: &str) -> Self {
        Self { id: format!("{public_url}{DOCUMENT_PATH}"), secret: None, by_hand: false, basic: false }
    }

    pub(super) fn sign(&self, request: RequestBuilder, form: &[(&str, &str)]) -> RequestBuilder {
        let escaped = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        match &self.secret {
            Some(secret) if self.basic => {
                request.basic_auth(escaped(&self.id), Some(escaped(&secret.0))).form(form)
            }
            Some(secret) => {
                request.form(&[form, &[("client_id", &self.id), ("client_secret", &secret.0)]].concat())
            }
            None => request.form(&[form, &[("client_id", &self.id)]].concat()),
        }
    }
}

impl Metadata {
    /// The first of these ways to authenticate that the provider offers, or else the standard's default.
    fn first_of(&self, methods: &[&'static str]) -> &'static str {
        let offered = self.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
        methods
            .iter()
            .copied()
            .find(|method| offered.iter().any(|offered| offered == method))
            .unwrap_or(BASIC)
    }
}

impl Network {
    /// Dynamic client registration (RFC 7591).
    pub async fn register(self, provider: &Provider, redirect_uri: &str) -> Result<Client, AccountError> {
        #[derive(Deserialize)]
        struct Registered {
            client_id: String,
            client_secret: Option<Credential>,
            token_endpoint_auth_method: Option<String>,
        }
        let by_hand = |why: &str| {
            AccountError::provider(format_args!(
                "{why}: an admin must register an app there, with the callback URL {redirect_uri}, \
                and give the server its client id and secret"
            ))
        };
        let endpoint = provider.metadata.registration_endpoint.as_ref();
        let endpoint = endpoint.ok_or_else(|| by_hand("the provider does not register clients by itself"))?;
        let (mut body, asked) = (document(redirect_uri), provider.metadata.first_of(&[BASIC, POST, "none"]));
        body["token_endpoint_auth_method"] = asked.into();
        let reply = self
            .send(Method::POST, &self.place(endpoint, provider.zone)?, |request| request.json(&body))
            .await?;
        let status = reply.status.as_u16();
        let registered: Registered = serde_json::from_slice(&reply.bytes().await?)
            .map_err(|_| by_hand(&format!("the provider refused to register the gateway (HTTP {status})")))?;
        let method = registered.token_endpoint_auth_method.as_deref().unwrap_or(asked);
        let secret = registered.client_secret.filter(|_| method != "none");
        Ok(Client { id: registered.client_id, secret, by_hand: false, basic: method == BASIC })
    }
}
