//! `/tokens`

use futures_util::future::try_join_all;
use secrecy::ExposeSecret;
use serde::Serialize;
use toolgate_events::{
    MemberId, ModelName, ProjectName, Timestamp, TokenId,
    control::{Budget, Scope, ScopeSchema, TokenKind},
};
use toolgate_projections::control;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    dry_run::{Mode, Outcome, RehearsableByAdmin},
    extract::{Body, Path, Viewer},
    reply::{Created, Items, Listed, Removed, Reply, Revised, created, listed, removed},
};
use crate::{
    commands::{
        CommandError,
        tokens::{NewToken, generate},
    },
    http::Problem,
    models::Spending,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tokens, issue_token)).routes(routes!(revoke_token))
}

#[derive(Serialize, ToSchema)]
pub struct Token {
    pub id: TokenId,
    pub kind: TokenKind,
    pub name: String,
    pub member: MemberId,
    /// Whether it is the grant of an app that connected by OAuth.
    pub app: bool,
    pub project: Option<ProjectName>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// What a model key may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<ScopeSchema>)]
    pub models: Option<Scope<ModelName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// Against the budget, in its present period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spending: Option<Spending>,
}

#[derive(Serialize, ToSchema)]
struct IssuedToken {
    #[serde(flatten)]
    details: Token,
    /// Shown this once.
    token: String,
    /// Where the token works.
    url: String,
}

/// List the tokens that are not revoked: the caller's own, or everyone's for an admin or auditor
#[utoipa::path(get, path = "/tokens", tag = "tokens", responses((status = OK, body = Items<Revised<Token>>)))]
async fn list_tokens(viewer: Viewer) -> Listed<Revised<Token>> {
    let visible =
        viewer.view.tokens.values().filter(|token| !token.revoked && viewer.sees_member(token.issued.member));
    listed(try_join_all(visible.map(|token| describe(&viewer, token))).await?)
}

/// Issue a token
#[utoipa::path(post, path = "/tokens", tag = "tokens", request_body = NewToken, responses((status = CREATED, body = Revised<IssuedToken>)))]
async fn issue_token(viewer: Viewer, Body(new): Body<NewToken>) -> Created<IssuedToken> {
    let (id, secret) = (TokenId::generate(), generate(new.kind));
    let path = match new.kind {
        TokenKind::Mcp => "/mcp",
        TokenKind::Api => "/api/v1",
        TokenKind::Model => "/v1",
        TokenKind::Browser | TokenKind::SignIn => {
            return Err(
                CommandError::Invalid("kind: a browser signs in by a link from POST /login".into()).into()
            );
        }
    };
    let view = viewer.command().issue_token(id, &secret, new).await?;
    let Revised { value: details, revision } = describe(&viewer, &view.tokens[&id]).await?;
    let url = format!("{}{path}", viewer.gateway.public_url);
    created(Revised { value: IssuedToken { details, token: secret.expose_secret().into(), url }, revision })
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{id}", tag = "tokens", params(Mode), responses((status = OK, body = Revised<Removed>)))]
async fn revoke_token(
    RehearsableByAdmin(viewer, mode): RehearsableByAdmin,
    Path(id): Path<TokenId>,
) -> Result<Outcome<Revised<Removed>>, Problem> {
    if mode.dry_run {
        return mode.try_out(&viewer, |command| command.revoke_token(id)).await;
    }
    removed(&*viewer.command().revoke_token(id).await?).map(Outcome::Done)
}

pub async fn describe(viewer: &Viewer, token: &control::Token) -> Reply<Token> {
    let issued = &token.issued;
    let value = Token {
        id: issued.token,
        kind: issued.kind,
        name: viewer.gateway.log.vault().get(issued.label).await?.unwrap_or_default(),
        member: issued.member,
        app: issued.app.is_some(),
        project: issued.project.clone(),
        created_at: token.issued_at,
        expires_at: issued.expires_at,
        models: issued.grant.as_ref().map(|grant| grant.models.clone()),
        budget: issued.grant.as_ref().and_then(|grant| grant.budget),
        spending: viewer.gateway.models.budgets.spending(token).await,
    };
    Ok(Revised { value, revision: token.revision })
}
