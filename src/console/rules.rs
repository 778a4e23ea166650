//! Rules on calls: approvals, rate limits and conditions on arguments.

use askama::Template;
use axum::routing::get;
use serde_json::json;
use toolgate_events::RuleName;

use super::{
    Fields, Frame, Names, Paged, Routes,
    fields::{request, unknown_button},
    go_to,
    preview::Draft,
    show,
};
use crate::{
    browser::{Page, Posted, Session, render},
    commands::{CommandError, rules::find},
    rules::RuleSpec,
};

pub fn routes() -> Routes {
    Routes::new().route("/rules", get(list).post(change))
}

#[derive(Template)]
#[template(path = "rules.html")]
struct Rules {
    frame: Frame,
    query: Fields,
    rules: Paged<(RuleName, RuleSpec)>,
    servers: Vec<String>,
    names: Names,
}

async fn list(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/servers").await?;
    let (page, mut specs) = (Paged::of(session.view.rules.values(), &query), Vec::new());
    for rule in &page.items {
        specs.push((rule.set.rule.clone(), RuleSpec::of(rule, session.gateway.log.vault()).await?));
    }
    let members = specs.iter().filter_map(|(_, spec)| spec.member).collect();
    let names = Names::of(&session, members).await?;
    let servers = session.view.servers.keys().map(ToString::to_string).collect();
    render(Rules { frame, rules: page.showing(specs), query, servers, names })
}

async fn change(Posted(session, form): Posted<Fields>) -> Page {
    let frame = Frame::of(&session, "/servers").await?;
    let draft = |what, server| Draft { frame, form: &form, what, server, back: "/rules".into() };
    let name: RuleName = request(json!(form.text("name")))?;
    let demand = match form.text("do") {
        "approval" => json!({"second_person": form.has("second_person")}),
        "rate_limit" => {
            json!({"calls": form.number("calls"), "seconds": form.number("seconds"), "per": form.get("per")})
        }
        "arguments" => form.pick(&["condition", "message"]),
        "remove" if form.has("preview") => {
            let draft =
                draft(format!("removing the rule {name}"), find(&session.view, &name)?.set.server.clone());
            return draft.preview(&session, session.command(), |command| command.remove_rule(&name)).await;
        }
        "remove" => {
            session.command().remove_rule(&name).await?;
            return go_to("/rules");
        }
        _ => return Err(unknown_button().into()),
    };
    // Setting a rule replaces its namesake, which a form that says "Add" must not do.
    if session.view.rules.contains_key(&name) {
        return Err(CommandError::Exists(format!("the rule {name}")).into());
    }
    let mut spec = form.pick(&["server", "tool"]);
    spec[form.text("do")] = demand;
    let (spec, command): (RuleSpec, _) = (request(spec)?, session.command_at(session.view.revision));
    if form.has("preview") {
        let draft = draft(format!("the rule {name}"), spec.server.clone());
        return draft.preview(&session, command, |command| command.set_rule(&name, spec)).await;
    }
    command.set_rule(&name, spec).await?;
    go_to("/rules")
}
