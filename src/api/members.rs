//! `/members` and `/me`

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use serde::Serialize;
use toolgate_events::{
    MemberId, ProjectName,
    control::{Permission, Role},
};
use toolgate_projections::ControlView;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    dry_run::{Mode, Outcome, Rehearsable},
    extract::{Admin, Body, Path, Viewer},
    reply::{Created, Items, Listed, Removed, Reply, Revised, created, listed, removed},
};
use crate::{
    commands::members::{MemberChange, NewMember, Profile, find},
    http::Problem,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_members, add_member))
        .routes(routes!(get_member, update_member, remove_member))
        .routes(routes!(get_me))
}

#[derive(Serialize, ToSchema)]
struct Member {
    id: MemberId,
    name: String,
    email: Option<String>,
    role: Role,
    permissions: BTreeSet<Permission>,
    disabled: bool,
    projects: BTreeSet<ProjectName>,
}

/// List the members that the caller may see
#[utoipa::path(get, path = "/members", tag = "members", responses((status = OK, body = Items<Revised<Member>>)))]
async fn list_members(viewer: Viewer) -> Listed<Revised<Member>> {
    let visible = viewer.view.members.keys().filter(|id| viewer.sees_member(**id));
    listed(try_join_all(visible.map(|id| describe(&viewer, &viewer.view, *id))).await?)
}

/// Add a member
#[utoipa::path(post, path = "/members", tag = "members", request_body = NewMember, responses((status = CREATED, body = Revised<Member>)))]
async fn add_member(Admin(admin): Admin, Body(new): Body<NewMember>) -> Created<Member> {
    let id = MemberId::generate();
    let view = admin.command().add_member(id, new).await?;
    created(describe(&admin, &view, id).await?)
}

/// Read a member
#[utoipa::path(get, path = "/members/{id}", tag = "members", responses((status = OK, body = Revised<Member>)))]
async fn get_member(viewer: Viewer, Path(id): Path<MemberId>) -> Reply<Member> {
    describe(&viewer, &viewer.view, id).await
}

/// Read the caller's own member
#[utoipa::path(get, path = "/me", tag = "members", responses((status = OK, body = Revised<Member>)))]
async fn get_me(viewer: Viewer) -> Reply<Member> {
    describe(&viewer, &viewer.view, viewer.member.id).await
}

/// Change a member
#[utoipa::path(patch, path = "/members/{id}", tag = "members", params(Mode), request_body = MemberChange, responses((status = OK, body = Revised<Member>)))]
async fn update_member(
    Rehearsable(admin, mode): Rehearsable,
    Path(id): Path<MemberId>,
    Body(change): Body<MemberChange>,
) -> Result<Outcome<Revised<Member>>, Problem> {
    if mode.dry_run {
        return mode.try_out(&admin, |command| command.update_member(id, change)).await;
    }
    let view = admin.command().update_member(id, change).await?;
    describe(&admin, &view, id).await.map(Outcome::Done)
}

/// Remove a member, revoke their tokens, and erase their name and email address
#[utoipa::path(delete, path = "/members/{id}", tag = "members", params(Mode), responses((status = OK, body = Revised<Removed>)))]
async fn remove_member(
    Rehearsable(admin, mode): Rehearsable,
    Path(id): Path<MemberId>,
) -> Result<Outcome<Revised<Removed>>, Problem> {
    if mode.dry_run {
        return mode.try_out(&admin, |command| command.remove_member(id)).await;
    }
    removed(&*admin.command().remove_member(id).await?).map(Outcome::Done)
}

async fn describe(viewer: &Viewer, view: &ControlView, id: MemberId) -> Reply<Member> {
    if !viewer.sees_member(id) {
        return Err(Problem::not_found("member"));
    }
    let member = find(view, id)?;
    let config = member.config.clone();
    let Profile { name, email } = viewer.gateway.log.vault().get(config.profile).await?.unwrap_or_default();
    let (role, permissions, disabled) = (config.role, config.permissions, config.disabled);
    let value = Member { id, name, email, role, permissions, disabled, projects: member.projects.clone() };
    Ok(Revised { value, revision: member.revision })
}
