//! Commands on apps: MCP clients that a member authorized by OAuth. Each grant is one MCP token.

use serde::{Deserialize, Serialize};
use toolgate_events::{
    Actor, Digest, ProjectName, TokenId,
    control::{Permission, TokenIssued, TokenKind, TokenRefreshed, TokenRevoked},
    now,
};
use toolgate_projections::Caller;

use super::{Command, CommandError, Committed, members};

/// What a member agreed to.
#[derive(Serialize, Deserialize)]
pub struct Consent {
    /// The browser session that agreed.
    pub by: Actor,
    /// Chosen beforehand, so that one consent makes at most one grant.
    pub token: TokenId,
    pub name: String,
    pub app: Digest,
    pub project: Option<ProjectName>,
}

impl Command {
    /// A consent that is presented again may have been stolen, so that revokes its grant.
    pub async fn authorize_app(mut self, consent: &Consent) -> Committed {
        let (member, token) = (consent.by.member, consent.token);
        if self.log.control().view().tokens.contains_key(&token) {
            return Self { actor: None, ..self }.revoke_token(token).await;
        }
        self.permit_own(member, Some(Permission::McpUse));
        let expires_at = self.ceiling(&*self.preview()?);
        let (draft, _) = self.draft_token(TokenKind::Mcp, &consent.name, member).await?;
        let (project, app) = (consent.project.clone(), Some(consent.app));
        let issued = TokenIssued { token, project, expires_at, app, ..draft };
        self.commit(|view| {
            let joined = &members::find(view, member)?.projects;
            if view.tokens.contains_key(&token) || issued.project.iter().any(|own| !joined.contains(own)) {
                return Err(CommandError::Raced);
            }
            Ok(Some(issued.clone().into()))
        })
        .await
    }

    /// Spends the refresh token that was given after so many `refreshes`. One that is spent already revokes the grant.
    pub async fn refresh_app(self, token: TokenId, refreshes: u64) -> Committed {
        self.commit(|view| {
            Caller::holding(view, token, TokenKind::Mcp, now())
                .map_err(|_| CommandError::NotFound("grant"))?;
            Ok(Some(if view.tokens[&token].refreshes == refreshes {
                TokenRefreshed { token }.into()
            } else {
                TokenRevoked { token }.into()
            }))
        })
        .await
    }
}
