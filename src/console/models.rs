//! Settings: model providers, and model keys with their budgets.

use askama::Template;
use axum::routing::get;
use serde_json::{Value, json};
use toolgate_events::{MemberId, ProjectName, control::TokenKind};
use toolgate_projections::Provider;

use super::{
    Fields, Frame, Names, Paged, Routes,
    fields::{number, request, unknown_button},
    go_to,
    members::Secret,
    show, tokens,
};
use crate::{
    api::tokens::Token,
    browser::{Notice, Page, Posted, Session, render},
    commands::{CommandError, members},
};

const PATH: &str = "/settings/models";

pub fn routes() -> Routes {
    Routes::new().route(PATH, get(list).post(change))
}

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    frame: Frame,
    providers: Vec<&'a Provider>,
    keys: Paged<Token>,
    /// Whom a new key is for.
    holder: MemberId,
    projects: Vec<ProjectName>,
    names: Names,
}

async fn list(session: Session, query: Fields) -> Page {
    let frame = Frame::of(&session, "/settings").await?;
    let holder = request::<Option<_>>(json!(query.get("member")))?.unwrap_or(frame.id);
    let projects = members::find(&session.view, holder)?.projects.iter().cloned().collect();
    let keys = tokens::list(&session, &query, |token| token.kind == TokenKind::Model).await?;
    let members = keys.items.iter().map(|key| key.member).chain([holder]).collect();
    let names = Names::of(&session, members).await?;
    let providers = session.view.providers.values().map(AsRef::as_ref).collect();
    render(Models { frame, providers, keys, holder, projects, names })
}

async fn change(Posted(session, form): Posted<Fields>) -> Page {
    let frame = Frame::of(&session, "/settings").await?;
    let insecure = session.gateway.settings.allow_insecure_mcp;
    match form.text("do") {
        "add" => {
            let mut provider = form.pick(&["name", "base_url", "api_key"]);
            provider["models"] = priced(&form)?;
            session.command().add_provider(request(provider)?, insecure).await?;
        }
        "update" => {
            let mut change = form.pick(&["base_url", "api_key"]);
            change["models"] = priced(&form)?;
            session.command().update_provider(form.text("name"), request(change)?, insecure).await?;
        }
        "remove" => drop(session.command().remove_provider(form.text("name")).await?),
        "revoke" => tokens::revoke(&session, &form).await?,
        "issue" => return issue(&session, frame, &form).await,
        _ => return Err(unknown_button().into()),
    }
    go_to(PATH)
}

async fn issue(session: &Session, frame: Frame, form: &Fields) -> Page {
    let listed = form.get("models").map(|names| Vec::from_iter(names.split(',').map(str::trim)));
    let budget = (form.has("tokens") || form.has("cost"))
        .then(|| json!({"tokens": form.number("tokens"), "cost": form.number("cost"), "period": form.get("period")}));
    let models = listed.map_or(json!("all"), Value::from);
    let key = json!({"kind": "model", "member": form.get("member"), "models": models, "budget": budget});
    let secret = tokens::issue(session, form, key).await?;
    let advice = format!("Give it to an OpenAI client whose base URL is {}/v1.", session.gateway.public_url);
    render(Secret { frame, title: "New model key", advice, secret, back: PATH.into() })
}

/// One model a line, alone or followed by its two prices.
fn priced(form: &Fields) -> Result<Value, Notice> {
    let mut models = Vec::new();
    for line in form.text("models").lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            [] => {}
            [name] => models.push(json!({"name": name})),
            [name, input, output] => {
                models.push(
                    json!({"name": name, "input_price": number(input), "output_price": number(output)}),
                );
            }
            _ => {
                let why = "models: each line takes a name, or a name and two prices";
                return Err(CommandError::Invalid(why.into()).into());
            }
        }
    }
    Ok(models.into())
}

fn budget(key: &Token) -> String {
    let (Some(budget), Some(spending)) = (key.budget, &key.spending) else { return "No limit".into() };
    let spent = &spending.charged;
    let tokens =
        budget.tokens.map(|most| format!("{} of {} tokens", show::count(spent.tokens), show::count(most)));
    let cost =
        budget.cost.map(|most| format!("{} of {} in money", show::money(&spent.cost), show::money(&most)));
    let renewal = spending.renews_at.map(|time| format!("renews {}", time.date_naive()));
    Vec::from_iter([tokens, cost, renewal].into_iter().flatten()).join(", ")
}
