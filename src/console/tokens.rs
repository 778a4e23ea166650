//! Tokens, as several pages list, issue and revoke them.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use toolgate_events::{TokenId, control::TokenIssued, now};

use super::{Fields, Paged, fields::request};
use crate::{
    api::{
        Viewer,
        tokens::{Token, describe},
    },
    browser::{Notice, Session},
    commands::tokens::{NewToken, generate},
};

/// Those that still work, newest first.
pub async fn list(
    session: &Session,
    query: &Fields,
    wanted: impl Fn(&TokenIssued) -> bool,
) -> Result<Paged<Token>, Notice> {
    let viewer = Viewer::from(session);
    let mut tokens: Vec<_> = session.view.tokens.values().rev().cloned().collect();
    tokens.retain(|token| {
        !token.revoked && token.issued.expires_at.is_none_or(|end| now() < end) && wanted(&token.issued)
    });
    let (page, mut described) = (Paged::of(tokens, query), Vec::new());
    for token in &page.items {
        described.push(describe(&viewer, token).await?.value);
    }
    Ok(page.showing(described))
}

/// Adds the form's name, project and lifetime to `token`, and returns the secret.
pub async fn issue(session: &Session, form: &Fields, mut token: Value) -> Result<String, Notice> {
    let days: Option<u16> = request(form.number("days"))?;
    token["expires_at"] = json!(days.map(|days| now() + Duration::from_hours(24 * u64::from(days))));
    (token["name"], token["project"]) = (json!(form.text("name")), json!(form.get("project")));
    let new: NewToken = request(token)?;
    let secret = generate(new.kind);
    session.command().issue_token(TokenId::generate(), &secret, new).await?;
    Ok(secret.expose_secret().into())
}

pub async fn revoke(session: &Session, form: &Fields) -> Result<(), Notice> {
    session.command().revoke_token(request(json!(form.text("token")))?).await?;
    Ok(())
}
