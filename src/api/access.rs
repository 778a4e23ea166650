//! `/access`

use axum::Json;
use serde::Deserialize;
use toolgate_events::{MemberId, now};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Query, Viewer},
};
use crate::{
    audit::{
        access::{Access, access},
        past::{Moment, rules_at},
    },
    commands::CommandError,
    http::Problem,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_access))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// `server.tool`.
    action: Option<String>,
    /// A member's id. With neither this nor `action`, it is the caller's.
    #[param(value_type = Option<String>, format = Uuid)]
    member: Option<MemberId>,
    /// A time or a revision. The default is now.
    #[param(value_type = Option<String>)]
    at: Option<Moment>,
}

/// List who can call an action, or what a member can call, and why
#[utoipa::path(get, path = "/access", tag = "audit", params(Question), responses((status = OK, body = Access)))]
pub async fn get_access(viewer: Viewer, Query(question): Query<Question>) -> Result<Json<Access>, Problem> {
    let Question { action, member, at } = question;
    if action.as_ref().is_some_and(|action| !action.contains('.')) {
        return Err(CommandError::Invalid("action: an action is written as server.tool".into()).into());
    }
    if at.is_some_and(|at| at.is_to_come(&viewer.view)) {
        return Err(CommandError::Invalid("at: that is still to come".into()).into());
    }
    let member = member.or((action.is_none() || !viewer.sees_all()).then_some(viewer.member.id));
    if member.is_some_and(|member| !viewer.sees_member(member)) {
        return Err(Problem::not_found("member"));
    }
    let mut access = match at {
        Some(at) => {
            let (view, time) = rules_at(&viewer.gateway.log, at).await?;
            access(&view, time, member, action.as_deref())
        }
        None => access(&viewer.view, now(), member, action.as_deref()),
    };
    // The reason would tell a member what exists beyond their reach.
    access.denied = access.denied.filter(|_| viewer.sees_all());
    Ok(Json(access))
}
