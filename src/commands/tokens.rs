//! Commands on tokens.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use toolgate_events::{
    MemberId, ModelName, ProjectName, Timestamp, TokenId,
    control::{Budget, ModelGrant, Permission, Scope, ScopeSchema, TokenIssued, TokenKind, TokenRevoked},
    now,
};
use toolgate_projections::ControlView;
use utoipa::ToSchema;

use super::{Command, CommandError, Committed, check_line, members, providers};
use crate::log::random;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub kind: TokenKind,
    pub name: String,
    /// Whose token it is: the caller's, unless an admin names another member.
    pub member: Option<MemberId>,
    /// Narrows an MCP token to this project's servers and the organization-wide ones. A model key's requests count under it.
    pub project: Option<ProjectName>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// What a model key may use. `"all"` includes future models.
    #[schema(value_type = Option<ScopeSchema>)]
    pub models: Option<Scope<ModelName>>,
    pub budget: Option<Budget>,
}

impl NewToken {
    fn grant(&self) -> Option<ModelGrant> {
        self.models.clone().map(|models| ModelGrant { models, budget: self.budget })
    }
}

/// The prefix lets people and secret scanners tell what they have found.
pub fn generate(kind: TokenKind) -> SecretString {
    format!("tg_{kind}_{}", URL_SAFE_NO_PAD.encode(random::<32>())).into()
}

impl Command {
    pub async fn issue_token(mut self, id: TokenId, secret: &SecretString, new: NewToken) -> Committed {
        let member =
            new.member.or(self.actor.map(|actor| actor.member)).ok_or(CommandError::NotFound("member"))?;
        // A member who could issue model keys could leave any budget behind.
        if new.kind != TokenKind::Model {
            self.permit_own(member, (new.kind == TokenKind::Mcp).then_some(Permission::McpUse));
        }
        let view = self.preview()?;
        check(&view, member, &new)?;
        let ceiling = self.ceiling(&view);
        let issued = TokenIssued {
            token: id,
            kind: new.kind,
            hash: self.log.token_hash(secret.expose_secret()),
            member,
            app: None,
            ceiling: None,
            label: self.stage(&new.name).await?,
            project: new.project.clone(),
            expires_at: new.expires_at.into_iter().chain(ceiling).min(),
            grant: new.grant(),
        };
        self.commit(|view| check(view, member, &new).map(|()| Some(issued.clone().into()))).await
    }

    /// The latest that a token of this actor's issuing may expire, so that a member cannot outlast the
    /// expiry that an admin gave them.
    pub(super) fn ceiling(&self, view: &ControlView) -> Option<Timestamp> {
        let actor = self.actor?;
        let is_admin = view.members.get(&actor.member)?.has(Permission::Admin);
        let issued = &view.tokens.get(&actor.token)?.issued;
        // A session's own expiry is only how often its member must sign in.
        let end = if issued.kind == TokenKind::Browser { issued.ceiling } else { issued.expires_at };
        end.filter(|_| !is_admin)
    }

    pub async fn revoke_token(mut self, id: TokenId) -> Committed {
        let hidden = CommandError::NotFound("token");
        let Some(owner) = self.log.control().view().tokens.get(&id).map(|token| token.issued.member) else {
            return Err(hidden);
        };
        self.permit_own(owner, None);
        self.preview().map_err(|_| hidden)?;
        self.commit(|view| {
            Ok(view.tokens.get(&id).filter(|token| !token.revoked).map(|_| TokenRevoked { token: id }.into()))
        })
        .await
    }
}

fn check(view: &ControlView, member: MemberId, new: &NewToken) -> Result<(), CommandError> {
    let invalid = |why: &str| Err(CommandError::Invalid(why.into()));
    check_line("name", &new.name)?;
    let member = members::find(view, member)?;
    if member.config.disabled {
        return invalid("member: they are disabled; enable them first");
    }
    if new.expires_at.is_some_and(|expiry| expiry <= now()) {
        return invalid("expires_at: that time has passed");
    }
    match (new.kind, new.grant()) {
        (TokenKind::Model, Some(grant)) => providers::check_grant(view, &grant)?,
        (TokenKind::Model, None) => return invalid(r#"models: a model key needs "all" or a list of names"#),
        _ if new.models.is_some() || new.budget.is_some() => {
            return invalid("kind: only a model key has models and a budget");
        }
        _ => {}
    }
    match &new.project {
        Some(_) if new.kind == TokenKind::Api => {
            invalid("project: an API token cannot be narrowed to a project")
        }
        Some(project) if !member.projects.contains(project) => {
            invalid(&format!("project: the token's member is not in a project named {project}"))
        }
        _ => Ok(()),
    }
}
