//! `?dry_run=true`: answers with what a command would change in a server and which calls it would deny, and changes nothing.

mod difference;

use std::sync::Arc;

use axum::{
    Json,
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use difference::{Change, changes, fields, open_changes};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Admin, Query, Viewer};
use crate::{
    audit::what_if::{WouldDeny, would_deny},
    commands::{Command, CommandError, Committed, Rehearsal},
    gateway::Gateway,
    http::Problem,
};

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Mode {
    /// Change nothing, and answer with a `Preview` of what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// For a dry run: projects, with commas, to take as created already.
    assume_projects: Option<String>,
    /// For a dry run: how many days of calls to try against the changed rules.
    #[param(default = 7)]
    days: Option<u16>,
}

/// An admin, on a route that offers a dry run.
pub struct Rehearsable(pub Viewer, pub Mode);

/// Anyone for the command itself, and an admin for its dry run, which tells of others' calls.
pub struct RehearsableByAdmin(pub Viewer, pub Mode);

pub enum Outcome<T> {
    Done(T),
    Rehearsed(Preview),
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    /// To a server's settings, or to a rule.
    changes: Vec<Change>,
    would_deny: WouldDeny,
}

impl FromRequestParts<Arc<Gateway>> for Rehearsable {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        parts.extensions.insert(Offered);
        let Admin(admin) = Admin::from_request_parts(parts, gateway).await?;
        let Query(mode) = Query::<Mode>::from_request_parts(parts, gateway).await?;
        Ok(Self(admin, mode.checked()?))
    }
}

impl FromRequestParts<Arc<Gateway>> for RehearsableByAdmin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        parts.extensions.insert(Offered);
        let viewer = Viewer::from_request_parts(parts, gateway).await?;
        let Query(mode) = Query::<Mode>::from_request_parts(parts, gateway).await?;
        if mode.dry_run {
            Admin::from_request_parts(parts, gateway).await?;
        }
        Ok(Self(viewer, mode.checked()?))
    }
}

#[derive(Clone)]
struct Offered;

/// A route that ignored the parameter would do for real what the caller only meant to try.
pub fn refuse_unless_offered(parts: &Parts) -> Result<(), CommandError> {
    let mut query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    if query.any(|(name, _)| name == "dry_run") && parts.extensions.get::<Offered>().is_none() {
        return Err(CommandError::Invalid("dry_run: this route has no dry run".into()));
    }
    Ok(())
}

impl Mode {
    fn checked(self) -> Result<Self, CommandError> {
        if (self.assume_projects.is_some() || self.days.is_some()) && !self.dry_run {
            return Err(CommandError::Invalid("assume_projects and days need dry_run=true".into()));
        }
        Ok(self)
    }

    /// For a command that concerns no one server.
    pub async fn try_out<T, F: Future<Output = Committed>>(
        &self,
        admin: &Viewer,
        run: impl FnOnce(Command) -> F,
    ) -> Result<Outcome<T>, Problem> {
        self.rehearse(admin, "", run).await
    }

    pub async fn rehearse<T, F: Future<Output = Committed>>(
        &self,
        admin: &Viewer,
        server: &str,
        run: impl FnOnce(Command) -> F,
    ) -> Result<Outcome<T>, Problem> {
        let rehearsal = Rehearsal::new(admin.gateway.log.clone());
        let command = || admin.command().rehearsed(&rehearsal);
        for name in self.assume_projects.iter().flat_map(|names| names.split_terminator(',')) {
            let invalid = |error| CommandError::Invalid(format!("assume_projects: {error}"));
            command().create_project(&name.parse().map_err(invalid)?).await?;
        }
        let before = rehearsal.view();
        let after = run(command()).await?;
        let (old, new) =
            (fields(&rehearsal, &before, server).await?, fields(&rehearsal, &after, server).await?);
        let days = self.days.unwrap_or(7);
        let would_deny = would_deny(&admin.gateway.log, (&before, &after), days, server.parse().ok()).await?;
        Ok(Outcome::Rehearsed(Preview { changes: changes(&old, &new), would_deny }))
    }
}

impl<T> Outcome<T> {
    /// Has a dry run show the changes between settings that hold no secret.
    pub fn between(self, old: &Value, new: &Value) -> Self {
        let Self::Rehearsed(preview) = self else { return self };
        Self::Rehearsed(Preview { changes: open_changes(old, new), ..preview })
    }
}

impl<T: IntoResponse> IntoResponse for Outcome<T> {
    fn into_response(self) -> Response {
        match self {
            Self::Done(reply) => reply.into_response(),
            Self::Rehearsed(preview) => Json(preview).into_response(),
        }
    }
}
