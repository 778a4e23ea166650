//! Commands on model providers, and the checks on a model key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolgate_events::{
    ModelName, Money, ProviderName,
    control::{ModelGrant, Prices, ProviderAdded, ProviderConfig, ProviderRemoved, ProviderUpdated},
};
use toolgate_projections::{ControlView, Provider};
use utoipa::ToSchema;

use super::{Command, CommandError, Committed, nullable};
use crate::models::ProviderConnection;

const MAX_MODELS: usize = 1_000;
/// Far above any real price. It keeps sums of costs within 64 bits.
const MAX_PRICE: Money = Money(100_000 * 1_000_000_000);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProvider {
    pub name: ProviderName,
    /// What comes before `/chat/completions`.
    base_url: String,
    api_key: Option<String>,
    models: Vec<Model>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderChange {
    /// A URL with a new origin needs `api_key` again, if the provider has one.
    base_url: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    api_key: Option<Option<String>>,
    /// Replaces the list.
    models: Option<Vec<Model>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// As the provider spells it.
    pub name: ModelName,
    /// For a million tokens. Give both prices, or neither.
    pub input_price: Option<Money>,
    pub output_price: Option<Money>,
}

impl Command {
    pub async fn add_provider(mut self, new: NewProvider, allow_insecure: bool) -> Committed {
        let (name, models) = (new.name, priced(new.models)?);
        let connection = ProviderConnection { base_url: new.base_url, api_key: new.api_key };
        let origin = origin_of(&connection, allow_insecure)?;
        let config = ProviderConfig { origin, connection: self.stage(&connection).await?, models };
        self.commit(|view| {
            if view.providers.contains_key(&name) {
                return Err(CommandError::Exists(format!("the provider {name}")));
            }
            check_unshared(view, &name, &config)?;
            Ok(Some(ProviderAdded { provider: name.clone(), config: config.clone() }.into()))
        })
        .await
    }

    pub async fn update_provider(
        mut self,
        name: &str,
        change: ProviderChange,
        allow_insecure: bool,
    ) -> Committed {
        let base = find(&*self.preview()?, name)?.config.clone();
        let mut config = base.clone();
        config.models = change.models.map(priced).transpose()?.unwrap_or(config.models);
        let old: ProviderConnection = self.recall(base.connection).await?;
        let keeps_key = change.api_key.is_none() && old.api_key.is_some();
        let new = ProviderConnection {
            base_url: change.base_url.unwrap_or_else(|| old.base_url.clone()),
            api_key: change.api_key.unwrap_or_else(|| old.api_key.clone()),
        };
        if new != old {
            config.origin = origin_of(&new, allow_insecure)?;
            if keeps_key && config.origin != base.origin {
                return invalid(
                    "api_key: a stored key is never sent to a new origin, so give it again with this URL",
                );
            }
            config.connection = self.stage(&new).await?;
        }
        let precondition = self.precondition;
        self.commit(|view| {
            let provider = find(view, name)?;
            precondition.check(view, provider.revision)?;
            if provider.config != base {
                return Err(CommandError::Raced);
            }
            check_unshared(view, &provider.name, &config)?;
            Ok((config != base)
                .then(|| ProviderUpdated { provider: provider.name.clone(), config: config.clone() }.into()))
        })
        .await
    }

    pub async fn remove_provider(self, name: &str) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let provider = find(view, name)?;
            precondition.check(view, provider.revision)?;
            Ok(Some(ProviderRemoved { provider: provider.name.clone() }.into()))
        })
        .await
    }
}

pub fn find<'a>(view: &'a ControlView, name: &str) -> Result<&'a Provider, CommandError> {
    view.providers.get(name).map(AsRef::as_ref).ok_or(CommandError::NotFound("provider"))
}

pub(super) fn check_grant(view: &ControlView, grant: &ModelGrant) -> Result<(), CommandError> {
    if grant.budget.is_some_and(|budget| budget.tokens.is_none() && budget.cost.is_none()) {
        return invalid("budget: give tokens, cost or both");
    }
    for name in grant.models.named() {
        let Some((provider, _)) = view.model(name) else {
            return invalid(format!("models: no provider has a model named {name}"));
        };
        if provider.config.models[name].is_none() && grant.budget.is_some_and(|budget| budget.cost.is_some())
        {
            return invalid(format!("budget: {name} has no prices, so its cost cannot be counted"));
        }
    }
    Ok(())
}

fn priced(models: Vec<Model>) -> Result<BTreeMap<ModelName, Option<Prices>>, CommandError> {
    if !(1..=MAX_MODELS).contains(&models.len()) {
        return invalid(format!("models: give 1 to {MAX_MODELS} models"));
    }
    let mut priced = BTreeMap::new();
    for Model { name, input_price, output_price } in models {
        let prices = match (input_price, output_price) {
            (None, None) => None,
            (Some(input), Some(output)) if input.max(output) <= MAX_PRICE => Some(Prices { input, output }),
            _ => {
                let most = f64::from(MAX_PRICE);
                return invalid(format!("models: give {name} both prices or neither, each at most {most}"));
            }
        };
        if priced.insert(name.clone(), prices).is_some() {
            return invalid(format!("models: {name} is given twice"));
        }
    }
    Ok(priced)
}

/// A request names only its model, so that must lead to one provider.
fn check_unshared(
    view: &ControlView,
    name: &ProviderName,
    config: &ProviderConfig,
) -> Result<(), CommandError> {
    match config.models.keys().filter_map(|model| view.model(model)).find(|(other, _)| other.name != *name) {
        Some((other, model)) => Err(CommandError::Exists(format!("the model {model}, at {},", other.name))),
        None => Ok(()),
    }
}

fn origin_of(connection: &ProviderConnection, allow_insecure: bool) -> Result<String, CommandError> {
    Ok(connection.endpoint(allow_insecure).map_err(CommandError::Invalid)?.url.origin().ascii_serialization())
}

fn invalid<T>(why: impl Into<String>) -> Result<T, CommandError> {
    Err(CommandError::Invalid(why.into()))
}
