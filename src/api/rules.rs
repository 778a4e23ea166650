//! `/rules`

use futures_util::future::try_join_all;
use serde::Serialize;
use serde_json::json;
use toolgate_events::RuleName;
use toolgate_projections::control;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    dry_run::{Mode, Outcome, Rehearsable},
    extract::{Body, Path, Viewer},
    reply::{Items, Listed, Removed, Reply, Revised, listed, removed},
};
use crate::{
    commands::{CommandError, rules::find},
    http::Problem,
    rules::RuleSpec,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_rules)).routes(routes!(show_rule, set_rule, remove_rule))
}

#[derive(Serialize, ToSchema)]
struct Rule {
    name: RuleName,
    #[serde(flatten)]
    spec: RuleSpec,
}

/// List the rules on calls, for an admin or auditor
#[utoipa::path(get, path = "/rules", tag = "rules", responses((status = OK, body = Items<Revised<Rule>>)))]
async fn list_rules(viewer: Viewer) -> Listed<Revised<Rule>> {
    let visible = viewer.view.rules.values().filter(|_| viewer.sees_all());
    listed(try_join_all(visible.map(|rule| describe(&viewer, rule))).await?)
}

/// Show a rule
#[utoipa::path(get, path = "/rules/{name}", tag = "rules", responses((status = OK, body = Revised<Rule>)))]
async fn show_rule(viewer: Viewer, Path(name): Path<String>) -> Reply<Rule> {
    if !viewer.sees_all() {
        return Err(Problem::not_found("rule"));
    }
    describe(&viewer, find(&viewer.view, &name)?).await
}

/// Add a rule, or replace it
#[utoipa::path(put, path = "/rules/{name}", tag = "rules", params(Mode), request_body = RuleSpec, responses((status = OK, body = Revised<Rule>)))]
async fn set_rule(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
    Body(spec): Body<RuleSpec>,
) -> Result<Outcome<Revised<Rule>>, Problem> {
    let name: RuleName = name.parse().map_err(|error| CommandError::Invalid(format!("{error}")))?;
    if mode.dry_run {
        let before = match admin.view.rules.get(&name) {
            Some(rule) => Some(describe(&admin, rule).await?.value.spec),
            None => None,
        };
        let server = spec.server.as_deref().unwrap_or_default();
        let tried = mode.rehearse(&admin, server, |command| command.set_rule(&name, spec.clone())).await?;
        return Ok(tried.between(&json!(before), &json!(spec)));
    }
    let view = admin.command().set_rule(&name, spec).await?;
    describe(&admin, find(&view, &name)?).await.map(Outcome::Done)
}

/// Remove a rule
#[utoipa::path(delete, path = "/rules/{name}", tag = "rules", params(Mode), responses((status = OK, body = Revised<Removed>)))]
async fn remove_rule(
    Rehearsable(admin, mode): Rehearsable,
    Path(name): Path<String>,
) -> Result<Outcome<Revised<Removed>>, Problem> {
    if mode.dry_run {
        let spec = describe(&admin, find(&admin.view, &name)?).await?.value.spec;
        let server = spec.server.as_deref().unwrap_or_default();
        let tried = mode.rehearse(&admin, server, |command| command.remove_rule(&name)).await?;
        return Ok(tried.between(&json!(spec), &json!(null)));
    }
    removed(&*admin.command().remove_rule(&name).await?).map(Outcome::Done)
}

async fn describe(viewer: &Viewer, rule: &control::Rule) -> Reply<Rule> {
    let spec = RuleSpec::of(rule, viewer.gateway.log.vault()).await?;
    Ok(Revised { value: Rule { name: rule.set.rule.clone(), spec }, revision: rule.revision })
}
