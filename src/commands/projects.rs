//! Commands on projects and on who is in them.

use serde::Deserialize;
use toolgate_events::{
    MemberId, ProjectName,
    control::{ProjectCreated, ProjectDeleted, ProjectJoined, ProjectLeft},
};
use toolgate_projections::{ControlView, control::Project};
use utoipa::ToSchema;

use super::{Command, CommandError, Committed, members};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub name: ProjectName,
}

impl Command {
    pub async fn create_project(self, project: &ProjectName) -> Committed {
        self.commit(|view| {
            if view.projects.contains_key(project) {
                return Err(CommandError::Exists(format!("the project {project}")));
            }
            Ok(Some(ProjectCreated { project: project.clone() }.into()))
        })
        .await
    }

    pub async fn delete_project(self, name: &str) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let (name, project) = find(view, name)?;
            precondition.check(view, project.revision)?;
            Ok(Some(ProjectDeleted { project: name.clone() }.into()))
        })
        .await
    }

    pub async fn set_membership(self, name: &str, member: MemberId, belongs: bool) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let (name, project) = find(view, name)?;
            precondition.check(view, project.revision)?;
            Ok(match (members::find(view, member)?.projects.contains(name), belongs) {
                (false, true) => Some(ProjectJoined { project: name.clone(), member }.into()),
                (true, false) => Some(ProjectLeft { project: name.clone(), member }.into()),
                _ => None,
            })
        })
        .await
    }
}

pub fn find<'a>(view: &'a ControlView, name: &str) -> Result<(&'a ProjectName, &'a Project), CommandError> {
    view.projects.get_key_value(name).ok_or(CommandError::NotFound("project"))
}

/// Checks a project that a request's body refers to.
pub(super) fn check_exists(view: &ControlView, project: &ProjectName) -> Result<(), CommandError> {
    find(view, project)
        .map(drop)
        .map_err(|_| CommandError::Invalid(format!("there is no project named {project}")))
}
