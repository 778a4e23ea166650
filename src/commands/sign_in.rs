//! Commands that let a browser in. A sign-in link and a session are tokens, each of a kind of its own.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use toolgate_events::{
    Actor, MemberId, Revision, Timestamp, TokenId,
    control::{TokenKind, TokenRevoked},
    now,
};
use toolgate_projections::Caller;

use super::{
    Command, CommandError, Precondition,
    tokens::{NewToken, generate},
};

const LINK_LIFETIME: Duration = Duration::from_mins(10);
const SESSION_LIFETIME: Duration = Duration::from_hours(7 * 24);

pub struct Pass {
    pub secret: SecretString,
    pub expires_at: Timestamp,
    pub revision: Revision,
}

impl Command {
    /// Members ask for their own. An admin may ask for anyone's.
    pub async fn issue_sign_in_link(self, member: MemberId) -> Result<Pass, CommandError> {
        let view = self.log.control().view();
        // The session must not outlast the token that asked for it, so the link carries that limit.
        let ceiling = self.ceiling(&view).map(|end| end.timestamp().to_string()).unwrap_or_default();
        let secret = format!("{}.{ceiling}", generate(TokenKind::SignIn).expose_secret());
        self.issue_pass(TokenKind::SignIn, secret.into(), member, now() + LINK_LIFETIME).await
    }

    /// Uses the link up, and returns a session for its member.
    pub async fn redeem_sign_in_link(self, link: Actor, secret: &str) -> Result<Pass, CommandError> {
        let next = Self::new(self.log.clone(), None, Precondition::default());
        self.commit(|view| {
            Caller::holding(view, link.token, TokenKind::SignIn, now()).map_err(|_| CommandError::Raced)?;
            Ok(Some(TokenRevoked { token: link.token }.into()))
        })
        .await?;
        let ceiling =
            secret.rsplit_once('.').and_then(|(_, end)| Timestamp::from_timestamp(end.parse().ok()?, 0));
        next.open_session(link.member, ceiling).await
    }

    /// For a member who has proved who they are.
    pub async fn open_session(
        self,
        member: MemberId,
        ceiling: Option<Timestamp>,
    ) -> Result<Pass, CommandError> {
        let end = now() + SESSION_LIFETIME;
        self.issue_pass(
            TokenKind::Browser,
            generate(TokenKind::Browser),
            member,
            ceiling.map_or(end, |ceiling| ceiling.min(end)),
        )
        .await
    }

    async fn issue_pass(
        self,
        kind: TokenKind,
        secret: SecretString,
        member: MemberId,
        end: Timestamp,
    ) -> Result<Pass, CommandError> {
        let (id, name) =
            (TokenId::generate(), if kind == TokenKind::SignIn { "sign-in link" } else { "browser session" });
        let new = NewToken {
            kind,
            name: name.into(),
            member: Some(member),
            project: None,
            expires_at: Some(end),
            models: None,
            budget: None,
        };
        let view = self.issue_token(id, &secret, new).await?;
        let token = &view.tokens[&id];
        Ok(Pass { secret, expires_at: token.issued.expires_at.unwrap_or(end), revision: token.revision })
    }
}
