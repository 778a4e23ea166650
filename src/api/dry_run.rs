//! `?dry_run=true`: answers with what a command would change in a server and which calls it would deny, and changes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::{
    Json,
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_projections::ControlView;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Admin, Query, Viewer};
use crate::{
    audit::what_if::{WouldDeny, would_deny},
    catalog::Address,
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

#[derive(Serialize, ToSchema)]
struct Change {
    /// Such as `allow` or `auth.token`.
    field: String,
    kind: Kind,
    /// Left out, as `to` is, if the field can hold a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Value>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Added,
    Changed,
    Removed,
}

#[derive(PartialEq)]
struct Field {
    value: Value,
    secret: bool,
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
        let [old, new] = [old, new].map(|settings| {
            let mut fields = BTreeMap::new();
            flatten("", settings, false, &mut fields);
            fields
        });
        Self::Rehearsed(Preview { changes: changes(&old, &new), ..preview })
    }
}

fn changes(old: &BTreeMap<String, Field>, new: &BTreeMap<String, Field>) -> Vec<Change> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter_map(|name| change(name, old.get(name), new.get(name))).collect()
}

fn change(name: &str, old: Option<&Field>, new: Option<&Field>) -> Option<Change> {
    let kind = match (old, new) {
        _ if old == new => return None,
        (None, _) => Kind::Added,
        (_, None) => Kind::Removed,
        _ => Kind::Changed,
    };
    let shown = |field: Option<&Field>| field.filter(|field| !field.secret).map(|field| field.value.clone());
    Some(Change { field: name.into(), kind, from: shown(old), to: shown(new) })
}

/// Every setting of a server, under a dotted name. All that the vault holds is secret, but the description.
async fn fields(
    rehearsal: &Rehearsal,
    view: &ControlView,
    server: &str,
) -> Result<BTreeMap<String, Field>, CommandError> {
    let mut fields = BTreeMap::new();
    let Some(server) = view.servers.get(server) else { return Ok(fields) };
    let config = json!(server.config);
    let mut entries = Vec::new();
    for (name, value) in config.as_object().into_iter().flatten() {
        match Deserialize::deserialize(value) {
            Ok(id) => entries.push((name.as_str(), rehearsal.value(id).await?.ok_or(CommandError::Raced)?)),
            Err(_) => flatten(name, value, false, &mut fields),
        }
    }
    for (name, value) in entries {
        if name == "connection" {
            flatten_connection(value, &mut fields)?;
        } else {
            flatten(name, &value, name != "description", &mut fields);
        }
    }
    Ok(fields)
}

/// Under the names that requests use.
fn flatten_connection(
    mut connection: Value,
    fields: &mut BTreeMap<String, Field>,
) -> Result<(), CommandError> {
    let address = Address::deserialize(connection["address"].take()).map_err(|_| CommandError::Raced)?;
    flatten("transport", &json!(address.transport()), false, fields);
    flatten("preset", &connection["preset"].take(), false, fields);
    for secrets in [connection, json!({"url": address.url()}), json!(address.program())] {
        flatten("", &secrets, true, fields);
    }
    // `auth` says the same.
    fields.remove("auth.type");
    Ok(())
}

fn flatten(name: &str, value: &Value, secret: bool, fields: &mut BTreeMap<String, Field>) {
    match value {
        Value::Null => {}
        Value::Object(inner) => inner.iter().for_each(|(key, value)| {
            flatten(format!("{name}.{key}").trim_start_matches('.'), value, secret, fields);
        }),
        _ => drop(fields.entry(name.into()).or_insert(Field { value: value.clone(), secret })),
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
