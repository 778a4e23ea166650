//! `/login` and `/members/{id}/invitation`

use serde::{Deserialize, Serialize};
use toolgate_events::{MemberId, Timestamp};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Admin, Body, Path, Viewer},
    reply::{Created, Revised, created},
};
use crate::commands::Pass;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(issue_sign_in_link)).routes(routes!(invite_member))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Login {
    /// Whom the link signs in: the caller, unless an admin names another member.
    member: Option<MemberId>,
}

#[derive(Serialize, ToSchema)]
struct SignInLink {
    link: String,
    #[schema(value_type = String, format = DateTime)]
    expires_at: Timestamp,
}

/// Make a link that signs a browser in, once
#[utoipa::path(post, path = "/login", tag = "accounts", request_body = Login, responses((status = CREATED, body = Revised<SignInLink>)))]
async fn issue_sign_in_link(viewer: Viewer, Body(login): Body<Login>) -> Created<SignInLink> {
    let pass = viewer.command().issue_sign_in_link(login.member.unwrap_or(viewer.member.id)).await?;
    sign_in_link(&viewer, &pass)
}

/// Make a link that signs a member in, once, within seven days, and lets them choose a password
#[utoipa::path(post, path = "/members/{id}/invitation", tag = "members", responses((status = CREATED, body = Revised<SignInLink>)))]
async fn invite_member(Admin(admin): Admin, Path(id): Path<MemberId>) -> Created<SignInLink> {
    sign_in_link(&admin, &admin.command().invite(id).await?)
}

fn sign_in_link(viewer: &Viewer, pass: &Pass) -> Created<SignInLink> {
    let link = pass.link(&viewer.gateway.public_url);
    created(Revised { value: SignInLink { link, expires_at: pass.expires_at }, revision: pass.revision })
}
