//! `/providers`

use futures_util::future::try_join_all;
use serde::Serialize;
use toolgate_events::{ProviderName, control::Permission};
use toolgate_projections::ControlView;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Admin, Body, Path, Viewer},
    reply::{Created, Items, Listed, Removed, Reply, Revised, created, listed, removed},
};
use crate::{
    commands::providers::{Model, NewProvider, ProviderChange, find},
    http::Problem,
    models::ProviderConnection,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_providers, add_provider)).routes(routes!(
        get_provider,
        update_provider,
        remove_provider
    ))
}

#[derive(Serialize, ToSchema)]
struct Provider {
    name: ProviderName,
    /// Scheme, host and port, for admins and auditors. The rest of the URL can hold a secret.
    origin: Option<String>,
    has_api_key: bool,
    models: Vec<Model>,
}

/// List the model providers
#[utoipa::path(get, path = "/providers", tag = "models", responses((status = OK, body = Items<Revised<Provider>>)))]
async fn list_providers(viewer: Viewer) -> Listed<Revised<Provider>> {
    let names = viewer.view.providers.keys().filter(|_| sees_providers(&viewer));
    listed(try_join_all(names.map(|name| describe(&viewer, &viewer.view, name))).await?)
}

/// Add an OpenAI-compatible model provider
#[utoipa::path(post, path = "/providers", tag = "models", request_body = NewProvider, responses((status = CREATED, body = Revised<Provider>)))]
async fn add_provider(Admin(admin): Admin, Body(new): Body<NewProvider>) -> Created<Provider> {
    let name = new.name.clone();
    let view = admin.command().add_provider(new, admin.gateway.settings.allow_insecure_mcp).await?;
    created(describe(&admin, &view, &name).await?)
}

/// Read a provider
#[utoipa::path(get, path = "/providers/{name}", tag = "models", responses((status = OK, body = Revised<Provider>)))]
async fn get_provider(viewer: Viewer, Path(name): Path<String>) -> Reply<Provider> {
    if !sees_providers(&viewer) {
        return Err(Problem::not_found("provider"));
    }
    describe(&viewer, &viewer.view, &name).await
}

/// Change a provider's URL, key or models
#[utoipa::path(patch, path = "/providers/{name}", tag = "models", request_body = ProviderChange, responses((status = OK, body = Revised<Provider>)))]
async fn update_provider(
    Admin(admin): Admin,
    Path(name): Path<String>,
    Body(change): Body<ProviderChange>,
) -> Reply<Provider> {
    let view =
        admin.command().update_provider(&name, change, admin.gateway.settings.allow_insecure_mcp).await?;
    describe(&admin, &view, &name).await
}

/// Remove a provider, and erase its URL and key
#[utoipa::path(delete, path = "/providers/{name}", tag = "models", responses((status = OK, body = Revised<Removed>)))]
async fn remove_provider(Admin(admin): Admin, Path(name): Path<String>) -> Reply<Removed> {
    removed(&*admin.command().remove_provider(&name).await?)
}

fn sees_providers(viewer: &Viewer) -> bool {
    viewer.sees_all() || viewer.member.has(Permission::ModelUse)
}

async fn describe(viewer: &Viewer, view: &ControlView, name: &str) -> Reply<Provider> {
    let provider = find(view, name)?;
    let connection = viewer.gateway.log.vault().get::<ProviderConnection>(provider.config.connection).await?;
    let models = provider.config.models.iter().map(|(name, prices)| Model {
        name: name.clone(),
        input_price: prices.map(|prices| prices.input),
        output_price: prices.map(|prices| prices.output),
    });
    let value = Provider {
        name: provider.name.clone(),
        origin: viewer.sees_all().then(|| provider.config.origin.clone()),
        has_api_key: connection.is_some_and(|connection| connection.api_key.is_some()),
        models: models.collect(),
    };
    Ok(Revised { value, revision: provider.revision })
}
