//! Commands that let a browser in. A sign-in link and a session are tokens, each of a kind of its own.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use toolgate_events::{
    Actor, MemberId, Revision, SecretId, Timestamp, TokenId,
    control::{PasswordSet, TokenIssued, TokenKind, TokenRevoked},
    now,
};
use toolgate_projections::{Caller, ControlView};

use super::{Command, CommandError, Committed, Precondition, members, tokens::generate};

const LINK_LIFETIME: Duration = Duration::from_mins(10);
const INVITATION_LIFETIME: Duration = Duration::from_hours(7 * 24);
const SESSION_LIFETIME: Duration = Duration::from_hours(7 * 24);

pub struct Pass {
    pub secret: SecretString,
    pub holder: Actor,
    pub expires_at: Timestamp,
    pub revision: Revision,
}

impl Pass {
    pub fn link(&self, public_url: &str) -> String {
        format!("{public_url}/login/{}", self.secret.expose_secret())
    }
}

impl Command {
    /// Members ask for their own. An admin may ask for anyone's.
    pub async fn issue_sign_in_link(mut self, member: MemberId) -> Result<Pass, CommandError> {
        self.permit_own(member, None);
        let ceiling = self.ceiling(&*self.preview()?);
        self.issue_pass(TokenKind::SignIn, "sign-in link", member, LINK_LIFETIME, ceiling, |_| true).await
    }

    /// A sign-in link that lasts long enough to be sent to someone.
    pub async fn invite(self, member: MemberId) -> Result<Pass, CommandError> {
        self.issue_pass(TokenKind::SignIn, "invitation", member, INVITATION_LIFETIME, None, |_| true).await
    }

    /// Uses the link up, and returns a session for its member.
    pub async fn redeem_sign_in_link(self, link: Actor) -> Result<Pass, CommandError> {
        let next = Self::new(self.log.clone(), None, Precondition::default());
        let revoke = self.commit(|view| {
            Caller::holding(view, link.token, TokenKind::SignIn, now()).map_err(|_| CommandError::Raced)?;
            Ok(Some(TokenRevoked { token: link.token }.into()))
        });
        let ceiling = revoke.await?.tokens[&link.token].issued.ceiling;
        next.open_session(link.member, ceiling, |_| true).await
    }

    /// For a member who has proved who they are, if that proof still `holds` when the session is recorded.
    pub async fn open_session(
        self,
        member: MemberId,
        ceiling: Option<Timestamp>,
        holds: impl Fn(&ControlView) -> bool + Send + Sync,
    ) -> Result<Pass, CommandError> {
        self.issue_pass(TokenKind::Browser, "browser session", member, SESSION_LIFETIME, ceiling, holds).await
    }

    /// Replaces the actor's own password, if it is still the `old` one.
    pub async fn set_password(mut self, member: MemberId, hash: &str, old: Option<SecretId>) -> Committed {
        self.permit_own(member, None);
        let password = self.stage(&hash).await?;
        self.commit(|view| {
            if view.passwords.get(&member) != old.as_ref() {
                return Err(CommandError::Raced);
            }
            Ok(Some(PasswordSet { member, password }.into()))
        })
        .await
    }

    /// A token with no limits yet, and its secret.
    pub(super) async fn draft_token(
        &mut self,
        kind: TokenKind,
        name: &str,
        member: MemberId,
    ) -> Result<(TokenIssued, SecretString), CommandError> {
        let secret = generate(kind);
        let issued = TokenIssued {
            token: TokenId::generate(),
            kind,
            hash: self.log.token_hash(secret.expose_secret()),
            member,
            label: self.stage(&name).await?,
            project: None,
            expires_at: None,
            ceiling: None,
            app: None,
            grant: None,
        };
        Ok((issued, secret))
    }

    async fn issue_pass(
        mut self,
        kind: TokenKind,
        name: &str,
        member: MemberId,
        life: Duration,
        ceiling: Option<Timestamp>,
        holds: impl Fn(&ControlView) -> bool + Send + Sync,
    ) -> Result<Pass, CommandError> {
        let (draft, secret) = self.draft_token(kind, name, member).await?;
        let expires_at = ceiling.into_iter().fold(now() + life, Timestamp::min);
        let issued = TokenIssued { expires_at: Some(expires_at), ceiling, ..draft };
        let issue = self.commit(|view| {
            if members::find(view, member)?.config.disabled {
                return Err(CommandError::Invalid("this member is disabled".into()));
            }
            if holds(view) { Ok(Some(issued.clone().into())) } else { Err(CommandError::Raced) }
        });
        let revision = issue.await?.revision;
        Ok(Pass { secret, holder: Actor { member, token: issued.token }, expires_at, revision })
    }
}
