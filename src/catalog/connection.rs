//! Where a server is and how to authenticate to it, as the vault keeps it.

use std::{collections::BTreeMap, fmt};

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use toolgate_events::control::AuthKind;
use utoipa::ToSchema;

use super::Address;
use crate::upstream::{Endpoint, Target, check_header, check_url};

/// The kinds of address that only the operator can permit.
#[derive(Clone, Copy)]
pub struct Permitted {
    pub insecure: bool,
    pub commands: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub address: Address,
    pub auth: Auth,
    /// The preset that it was made from.
    pub preset: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    // With braces, since serde ignores unknown fields beside a unit variant.
    None {},
    /// One credential for every member: a bearer token, headers, or both.
    Shared {
        token: Option<Credential>,
        #[serde(default)]
        headers: BTreeMap<String, Credential>,
    },
    /// Each member connects their own account, by OAuth or with a token.
    Personal(Personal),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Personal {
    /// An OAuth app that was registered by hand. Without one, the gateway registers itself where it can.
    pub client_id: Option<String>,
    pub client_secret: Option<Credential>,
    /// Registers the gateway even with a provider that reads client metadata documents, which it may not reach.
    #[serde(default)]
    pub dynamic_registration: bool,
    /// Replaces the scopes that the preset or the server asks for.
    pub scopes: Option<Vec<String>>,
    /// The header that takes a pasted token as it is, for a server that does not read `Authorization`.
    pub token_header: Option<String>,
    /// Sent for every member, beside their credential.
    #[serde(default)]
    pub headers: BTreeMap<String, Credential>,
}

/// Text that is sent to one server and shown to nobody.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Credential(pub String);

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[redacted]")
    }
}

impl Connection {
    /// The error names what is wrong, and repeats no secret.
    pub fn target(&self, permitted: Permitted) -> Result<Target, String> {
        let endpoint = |url| -> Result<Endpoint, String> {
            let url = check_url(url, permitted.insecure).map_err(|error| format!("url: {error}"))?;
            Ok(Endpoint { url, headers: self.auth.headers().map_err(|error| format!("auth: {error}"))? })
        };
        match &self.address {
            Address::StreamableHttp(url) => endpoint(url).map(Target::Http),
            Address::Sse(url) => endpoint(url).map(Target::Sse),
            Address::Stdio(_) if !permitted.commands => {
                Err("command: this gateway runs no commands; its operator can start it with --allow-commands"
                    .into())
            }
            Address::Stdio(_) if self.auth.kind() != AuthKind::None => {
                Err("auth: a command takes its credentials in env, so its auth must be none".into())
            }
            Address::Stdio(program) => Ok(program.check().map(|()| Target::Stdio(program.clone()))?),
        }
    }
}

impl Auth {
    pub fn kind(&self) -> AuthKind {
        match self {
            Self::None {} => AuthKind::None,
            Self::Shared { .. } => AuthKind::Shared,
            Self::Personal(_) => AuthKind::Personal,
        }
    }

    pub fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut checked = HeaderMap::new();
        let (token, headers) = match self {
            Self::None {} => return Ok(checked),
            Self::Shared { token, headers } => (token, headers),
            Self::Personal(personal) => (&None, &personal.headers),
        };
        // A pasted token often brings its line ending along.
        let token = token.as_ref().map(|token| token.0.trim());
        anyhow::ensure!(token != Some(""), "the token is empty");
        let bearer = token.map(|token| format!("Bearer {token}"));
        let given = headers.iter().map(|(name, value)| (name.as_str(), value.0.trim()));
        for (name, value) in given.chain(bearer.as_deref().map(|bearer| ("authorization", bearer))) {
            let (name, mut value) = check_header(name, value)?;
            value.set_sensitive(true);
            anyhow::ensure!(checked.try_insert(&name, value)?.is_none(), "the header {name} is given twice");
        }
        match self {
            Self::Personal(personal) => personal.check(&checked)?,
            _ => anyhow::ensure!(!checked.is_empty(), "shared needs a token or headers"),
        }
        Ok(checked)
    }
}

impl Personal {
    fn check(&self, headers: &HeaderMap) -> anyhow::Result<()> {
        for name in self.token_header.as_deref().into_iter().chain(["authorization"]) {
            let (name, _) = check_header(name, "")?;
            anyhow::ensure!(
                !headers.contains_key(&name),
                "the header {name} carries each member's own credential"
            );
        }
        anyhow::ensure!(
            self.client_id.is_some() || self.client_secret.is_none(),
            "client_secret needs client_id"
        );
        let secret = self.client_secret.as_ref().map(|secret| &secret.0);
        let mut words = self.client_id.iter().chain(secret).chain(self.scopes.iter().flatten());
        anyhow::ensure!(
            words.all(|word| !word.is_empty() && !word.contains(char::is_whitespace)),
            "client_id, client_secret and each of the scopes must be one word"
        );
        Ok(())
    }
}
