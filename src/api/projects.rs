//! `/projects`

use serde::Serialize;
use toolgate_events::{MemberId, ProjectName};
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
    commands::projects::{NewProject, find},
    http::Problem,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_projects, create_project))
        .routes(routes!(get_project, delete_project))
        .routes(routes!(join_project, leave_project))
}

#[derive(Serialize, ToSchema)]
struct Project {
    name: ProjectName,
    /// Those of its members that the caller may see.
    members: Vec<MemberId>,
}

/// List the projects that the caller may see
#[utoipa::path(get, path = "/projects", tag = "projects", responses((status = OK, body = Items<Revised<Project>>)))]
async fn list_projects(viewer: Viewer) -> Listed<Revised<Project>> {
    listed(
        viewer.view.projects.keys().filter_map(|name| describe(&viewer, &viewer.view, name).ok()).collect(),
    )
}

/// Create a project
#[utoipa::path(post, path = "/projects", tag = "projects", request_body = NewProject, responses((status = CREATED, body = Revised<Project>)))]
async fn create_project(Admin(admin): Admin, Body(new): Body<NewProject>) -> Created<Project> {
    let view = admin.command().create_project(&new.name).await?;
    created(describe(&admin, &view, &new.name)?)
}

/// Read a project
#[utoipa::path(get, path = "/projects/{name}", tag = "projects", responses((status = OK, body = Revised<Project>)))]
async fn get_project(viewer: Viewer, Path(name): Path<String>) -> Reply<Project> {
    describe(&viewer, &viewer.view, &name)
}

/// Delete a project, with its memberships, its access to servers and its tokens
#[utoipa::path(delete, path = "/projects/{name}", tag = "projects", params(Mode), responses((status = OK, body = Revised<Removed>)))]
async fn delete_project(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
) -> Result<Outcome<Revised<Removed>>, Problem> {
    if mode.dry_run {
        return mode.try_out(&admin, |command| command.delete_project(&name)).await;
    }
    removed(&*admin.command().delete_project(&name).await?).map(Outcome::Done)
}

/// Put a member in a project
#[utoipa::path(put, path = "/projects/{name}/members/{id}", tag = "projects", responses((status = OK, body = Revised<Project>)))]
async fn join_project(Admin(admin): Admin, Path((name, id)): Path<(String, MemberId)>) -> Reply<Project> {
    describe(&admin, &*admin.command().set_membership(&name, id, true).await?, &name)
}

/// Take a member out of a project
#[utoipa::path(delete, path = "/projects/{name}/members/{id}", tag = "projects", params(Mode), responses((status = OK, body = Revised<Project>)))]
async fn leave_project(
    Rehearsable(admin, mode): Rehearsable,
    Path((name, id)): Path<(String, MemberId)>,
) -> Result<Outcome<Revised<Project>>, Problem> {
    if mode.dry_run {
        return mode.try_out(&admin, |command| command.set_membership(&name, id, false)).await;
    }
    describe(&admin, &*admin.command().set_membership(&name, id, false).await?, &name).map(Outcome::Done)
}

fn describe(viewer: &Viewer, view: &ControlView, name: &str) -> Reply<Project> {
    let (name, project) = find(view, name)?;
    if !viewer.sees_all() && !viewer.member.projects.contains(name) {
        return Err(Problem::not_found("project"));
    }
    let members =
        view.members.values().filter(|member| member.projects.contains(name)).map(|member| member.id);
    let members = members.filter(|id| viewer.sees_member(*id)).collect();
    Ok(Revised { value: Project { name: name.clone(), members }, revision: project.revision })
}
