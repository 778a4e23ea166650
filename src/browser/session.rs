//! Who is signed in, from the request's cookie; and forms that provably come from our own pages.

use std::sync::Arc;

use axum::{
    Form,
    extract::{FromRequest, FromRequestParts, Request},
    http::{Method, StatusCode, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};
use toolgate_events::{Actor, Revision, control::TokenKind, now};
use toolgate_projections::{Caller, ControlView};

use super::{Notice, cookie::Cookie, door};
use crate::{
    commands::{Command, CommandError, Precondition, members::Profile},
    gateway::Gateway,
    http::{Problem, body},
};

pub static FORMS: body::Bodies = body::Bodies::up_to(1 << 20);

/// A signed-in member, and the rules as they were when the request arrived.
pub struct Session {
    pub gateway: Arc<Gateway>,
    pub view: Arc<ControlView>,
    pub actor: Actor,
}

/// A form whose `csrf` field is the session's.
pub struct Posted<T>(pub Session, pub T);

impl Session {
    pub fn command(&self) -> Command {
        Command::new(self.gateway.log.clone(), Some(self.actor), Precondition::default())
    }

    /// Is refused if what it changes has changed since the revision that a page showed.
    pub fn command_at(&self, revision: Revision) -> Command {
        Command::new(self.gateway.log.clone(), Some(self.actor), Precondition(Some(revision)))
    }

    /// For the `csrf` field of every form.
    pub fn csrf(&self) -> String {
        self.gateway.log.token_hash(&format!("csrf {}", self.actor.token)).to_string()
    }

    pub async fn name(&self) -> Result<String, CommandError> {
        let profile = self.view.members[&self.actor.member].config.profile;
        Ok(self.command().recall::<Profile>(profile).await?.name)
    }

    /// Whoever holds `secret`, if it is a working token of this kind.
    pub(super) fn of(gateway: &Arc<Gateway>, secret: &str, kind: TokenKind) -> Option<Self> {
        let view = gateway.view();
        let actor = view.token_by_hash(&gateway.log.token_hash(secret))?.actor();
        Caller::holding(&view, actor.token, kind, now()).ok()?;
        Some(Self { gateway: gateway.clone(), view, actor })
    }
}

/// Compares in constant time.
pub fn same_secret(given: &str, expected: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
}

impl FromRequestParts<Arc<Gateway>> for Session {
    type Rejection = Notice;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Notice> {
        let mut secrets = Cookie::SESSION.values(gateway, &parts.headers);
        secrets.find_map(|secret| Self::of(gateway, secret, TokenKind::Browser)).ok_or_else(|| {
            match parts.uri.path_and_query().filter(|_| parts.method == Method::GET) {
                Some(page) => door::sign_in_first(gateway, page.as_str()),
                None => {
                    door::closed(gateway, "/", "Sign in first", "You are signed out, so nothing was changed.")
                }
            }
        })
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Posted<T> {
    type Rejection = Notice;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Notice> {
        #[derive(Deserialize)]
        struct Proof {
            csrf: String,
        }
        let (mut parts, form) = request.into_parts();
        let form = FORMS.read(form).await?;
        let session = Session::from_request_parts(&mut parts, gateway).await?;
        let again = || Request::from_parts(parts.clone(), form.clone().into());
        if !Form::<Proof>::from_request(again(), &())
            .await
            .is_ok_and(|proof| same_secret(&proof.csrf, &session.csrf()))
        {
            let why = "this form is not from your present session; load its page again";
            return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_form", why).into());
        }
        let fields = Form::from_request(again(), &()).await;
        Ok(Self(session, fields.map_err(|error| CommandError::Invalid(error.body_text()))?.0))
    }
}
