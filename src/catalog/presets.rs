//! Well-known services, which an admin adds by name.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub static PRESETS: LazyLock<Vec<Preset>> =
    LazyLock::new(|| serde_json::from_str(include_str!("presets.json")).expect("presets.json lists presets"));

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub url: String,
    /// How to register an OAuth app, where the gateway cannot register itself.
    pub app: Option<String>,
    /// The token that a member can paste instead of using OAuth, if there is one.
    pub token: Option<String>,
    pub note: Option<String>,
    pub scopes: Option<Vec<String>>,
    /// Authorization server metadata, for when the service publishes none.
    fallback: Option<serde_json::Value>,
}

impl Preset {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        PRESETS.iter().find(|preset| preset.name == name).ok_or_else(|| {
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name.as_str()).collect();
            format!("preset: expected one of {}", names.join(", "))
        })
    }

    /// Only for the preset's own address: the real provider's tokens must not go to any other.
    pub fn fallback_for(&self, url: &str) -> Option<&serde_json::Value> {
        self.fallback.as_ref().filter(|_| url == self.url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_address_gets_no_fallback() {
        let github = Preset::named("github").unwrap();
        assert!(github.fallback_for(&github.url).is_some());
        assert!(github.fallback_for("https://github.example/mcp/").is_none());
    }
}
