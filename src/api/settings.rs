//! `/settings`: what holds for the whole organization.

use serde::{Deserialize, Serialize};
use toolgate_projections::ControlView;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Admin, Body, Viewer},
    reply::{Reply, Revised},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_settings, update_settings))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// How long calls and sessions are kept. Lowering it deletes older ones for good.
    retention_days: u32,
}

/// Read the organization's settings
#[utoipa::path(get, path = "/settings", tag = "settings", responses((status = OK, body = Revised<Settings>)))]
async fn get_settings(viewer: Viewer) -> Reply<Settings> {
    describe(&viewer.view)
}

/// Change the organization's settings
#[utoipa::path(patch, path = "/settings", tag = "settings", request_body = Settings, responses((status = OK, body = Revised<Settings>)))]
async fn update_settings(Admin(admin): Admin, Body(settings): Body<Settings>) -> Reply<Settings> {
    describe(&*admin.command().set_retention(settings.retention_days).await?)
}

fn describe(view: &ControlView) -> Reply<Settings> {
    Ok(Revised { value: Settings { retention_days: view.retention_days }, revision: view.revision })
}
