//! Who may use which model. The endpoint, its list of models and replay all ask here.

use toolgate_events::{
    ModelName, ProjectName, ProviderName, Revision, Timestamp, TokenId,
    activity::Denial,
    control::{Budget, Permission, Prices, ProviderConfig, TokenKind},
};

use crate::{Caller, ControlView};

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub name: ProviderName,
    pub config: ProviderConfig,
    pub added_at: Timestamp,
    pub revision: Revision,
}

/// Proof that a key may use a model. No other crate can make one, and no provider is called without one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelPermit<'a> {
    pub provider: &'a Provider,
    pub model: &'a ModelName,
    pub prices: Option<Prices>,
    pub project: Option<&'a ProjectName>,
    pub budget: Option<Budget>,
}

/// Whether the holder of a model key may use `model`, by the rules in `view` at time `at`.
/// What is left of the budget is a matter of spending, not of the rules.
pub fn authorize_model<'a>(
    view: &'a ControlView,
    token: TokenId,
    model: &str,
    at: Timestamp,
) -> Result<ModelPermit<'a>, Denial> {
    let Caller { member, project, .. } = Caller::holding(view, token, TokenKind::Model, at)?;
    if !member.has(Permission::ModelUse) {
        return Err(Denial::PermissionMissing);
    }
    if project.is_some_and(|project| !member.projects.contains(project)) {
        return Err(Denial::NoProjectAccess);
    }
    let (provider, model) = view.model(model).ok_or(Denial::UnknownModel)?;
    let grant = view.tokens.get(&token).and_then(|token| token.issued.grant.as_ref());
    let budget = grant.filter(|grant| grant.models.includes(model)).ok_or(Denial::ModelNotAllowed)?.budget;
    let prices = provider.config.models[model];
    if prices.is_none() && budget.is_some_and(|budget| budget.cost.is_some()) {
        return Err(Denial::ModelUnpriced);
    }
    Ok(ModelPermit { provider, model, prices, project, budget })
}

impl ControlView {
    /// The provider that has a model of this name, whoever may use it.
    pub fn model(&self, name: &str) -> Option<(&Provider, &ModelName)> {
        self.providers.values().find_map(|provider| {
            provider.config.models.get_key_value(name).map(|(name, _)| (&**provider, name))
        })
    }
}
