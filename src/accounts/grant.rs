//! What the vault keeps of an account, and the header that it makes.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use toolgate_events::Timestamp;
use utoipa::ToSchema;

use super::oauth::Tokens;
use crate::{
    catalog::{Credential, Personal},
    commands::CommandError,
    upstream::check_header,
};

const MAX_TOKEN_BYTES: usize = 16 << 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Pasted(PastedToken),
    Oauth(Box<Tokens>),
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PastedToken {
    pub token: Credential,
    /// With it the token is sent in the Basic form, as Atlassian's API tokens must be.
    pub email: Option<String>,
}

impl Grant {
    pub fn header(&self, personal: &Personal) -> Result<(HeaderName, HeaderValue), CommandError> {
        let (name, value) = match self {
            Self::Oauth(tokens) => ("authorization", format!("Bearer {}", tokens.access.0)),
            Self::Pasted(pasted) => pasted.header(personal)?,
        };
        check_header(name, &value).map_err(|error| CommandError::Invalid(format!("token: {error}")))
    }

    /// `None` if it is used until the provider refuses it.
    pub fn refresh_at(&self) -> Option<Timestamp> {
        match self {
            Self::Oauth(tokens) if tokens.refresh.is_some() => Some(tokens.life?.refresh_at),
            _ => None,
        }
    }
}

impl PastedToken {
    fn header<'a>(&self, personal: &'a Personal) -> Result<(&'a str, String), CommandError> {
        let token = self.token.0.trim();
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) {
            return Err(CommandError::Invalid(format!("token: expected 1 to {MAX_TOKEN_BYTES} bytes")));
        }
        let email = self.email.as_deref().map(str::trim).filter(|email| !email.is_empty());
        Ok(match (email, &personal.token_header) {
            (Some(email), _) if email.len() > 256 || email.contains(':') => {
                return Err(CommandError::Invalid("email: expected up to 256 bytes, and no colon".into()));
            }
            (Some(email), _) => {
                ("authorization", format!("Basic {}", STANDARD.encode(format!("{email}:{token}"))))
            }
            (None, Some(name)) => (name, token.into()),
            (None, None) => ("authorization", format!("Bearer {token}")),
        })
    }
}
