//! What handlers take from a request. Each refusal is a problem that names its cause.

use std::{error::Error, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, header, request::Parts},
};
use serde::de::DeserializeOwned;
use toolgate_events::{
    Actor, MemberId,
    control::{Permission, TokenKind},
    now,
};
use toolgate_projections::{Caller, ControlView, activity::Visibility, control::Member};

use crate::{
    browser::Session,
    commands::{Command, CommandError, Precondition},
    gateway::Gateway,
    http::{Problem, auth, body},
};

/// The holder of a working API token, and the rules as they were when the request arrived.
pub struct Viewer {
    pub gateway: Arc<Gateway>,
    pub view: Arc<ControlView>,
    pub member: Member,
    pub actor: Actor,
    precondition: Precondition,
}

/// A viewer with the `admin` permission.
pub struct Admin(pub Viewer);

pub struct Body<T>(pub T);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

impl Viewer {
    pub fn command(&self) -> Command {
        Command::new(self.gateway.log.clone(), Some(self.actor), self.precondition)
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller { member: &self.member, project: None }
    }

    /// Admins and auditors see all of the rules. Other members see what concerns them.
    pub fn sees_all(&self) -> bool {
        self.member.has(Permission::Admin) || self.member.has(Permission::AuditRead)
    }

    pub fn require_auditor(&self) -> Result<(), CommandError> {
        self.sees_all().then_some(()).ok_or(CommandError::Forbidden(Permission::AuditRead))
    }

    /// Which calls they may see.
    pub fn visibility(&self) -> Visibility {
        Visibility::of(&self.member, &self.view, now())
    }

    pub fn sees_member(&self, id: MemberId) -> bool {
        id == self.member.id || self.sees_all()
    }
}

/// The console asks the API's questions as the member who is signed in.
impl From<&Session> for Viewer {
    fn from(Session { gateway, view, actor, .. }: &Session) -> Self {
        let (member, precondition) = (Member::clone(&view.members[&actor.member]), Precondition::default());
        Self { gateway: gateway.clone(), view: view.clone(), member, actor: *actor, precondition }
    }
}

impl FromRequestParts<Arc<Gateway>> for Viewer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        let view = gateway.view();
        let actor = auth::identify(&gateway.log, &view, &parts.headers)?;
        let member = auth::admit(&view, actor, TokenKind::Api)?.member.clone();
        super::dry_run::refuse_unless_offered(parts)?;
        Ok(Self {
            gateway: gateway.clone(),
            view,
            member,
            actor,
            precondition: precondition(&parts.headers)?,
        })
    }
}

impl FromRequestParts<Arc<Gateway>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        let viewer = Viewer::from_request_parts(parts, gateway).await?;
        if viewer.member.has(Permission::Admin) {
            Ok(Self(viewer))
        } else {
            Err(CommandError::Forbidden(Permission::Admin).into())
        }
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Problem> {
        let limits = &gateway.settings.limits;
        let bytes = gateway.bodies.read(request.into_body()).await?;
        let text = str::from_utf8(&bytes).map_err(body::malformed)?.trim_start_matches('\u{feff}');
        let json = crate::json::parse_strictly(text, limits.max_json_depth).map_err(body::malformed)?;
        if !json.is_object() {
            return Err(invalid("the body must be a JSON object"));
        }
        serde_path_to_error::deserialize(json).map(Self).map_err(invalid)
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Problem::not_found("id"))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|error| {
            invalid(error.source().map_or(error.body_text(), |cause| format!("the query: {cause}")))
        })
    }
}

fn precondition(headers: &HeaderMap) -> Result<Precondition, Problem> {
    let given = headers.get(header::IF_MATCH).filter(|tag| *tag != "*");
    let revision =
        given.map(|tag| tag.to_str().unwrap_or_default().trim_start_matches("W/").trim_matches('"').parse());
    revision
        .transpose()
        .map(Precondition)
        .map_err(|_| invalid(r#"If-Match takes one revision, such as "42""#))
}

fn invalid(why: impl ToString) -> Problem {
    CommandError::Invalid(format!("{:.500}", why.to_string())).into()
}
