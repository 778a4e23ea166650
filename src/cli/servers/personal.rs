//! The flags of a server with personal accounts, and what such a server still needs.

use anyhow::{Context, bail};
use clap::Args;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::render;
use crate::cli::{
    client::Client,
    environment::named_by,
    output::{cell, each},
};

#[derive(Args)]
#[group(id = "personal_auth", conflicts_with_all = ["token_env", "no_auth"])]
pub struct Personal {
    /// Each member connects their own account
    #[arg(long)]
    personal: bool,
    /// The id of an OAuth app that you registered with the provider
    #[arg(long)]
    client_id: Option<String>,
    /// The environment variable that holds that app's secret
    #[arg(long, value_name = "VARIABLE", requires = "client_id")]
    client_secret_env: Option<String>,
    /// The OAuth scopes to ask for, with commas [default: the preset's, or the server's]
    #[arg(long, value_delimiter = ',')]
    scopes: Option<Vec<String>>,
    /// Register with the provider even if it takes client metadata documents: for a gateway that it cannot reach
    #[arg(long, conflicts_with = "client_id")]
    dynamic_registration: bool,
    /// The header that takes a member's pasted token, if that is not Authorization
    #[arg(long, value_name = "NAME")]
    token_header: Option<String>,
}

impl Personal {
    /// The request's `auth`, if any of these flags was given.
    pub fn auth(&self, headers: &Map<String, Value>) -> anyhow::Result<Option<Value>> {
        let secret = self.client_secret_env.as_ref().map(|name| named_by("--client-secret-env", name));
        let given = self.personal
            || self.dynamic_registration
            || self.client_id.is_some()
            || self.scopes.is_some()
            || self.token_header.is_some();
        let auth = json!({
            "type": "personal", "client_id": self.client_id, "client_secret": secret.transpose()?, "scopes": self.scopes,
            "dynamic_registration": self.dynamic_registration, "token_header": self.token_header, "headers": headers,
        });
        Ok(given.then_some(auth))
    }
}

pub async fn add_preset(client: &Client, name: &str, mut body: Value) -> anyhow::Result<()> {
    let preset = preset(client, name).await?;
    let (server, has_app) = (cell(&body["name"]), body["auth"]["client_id"].is_string());
    if body["projects"].is_null() {
        let which = if server == name { String::new() } else { format!(" --preset {name}") };
        let needs = needs(&preset, has_app, &format!("toolgate server add {server}{which} --projects all"));
        bail!("{server} was not added: it needs --projects, with all or project names.\n{needs}");
    }
    body["preset"] = name.into();
    client.show(&client.submit(Method::POST, &["servers"], body).await?, |added| match added["account"] {
        Value::Null => render::added(added),
        _ => format!(
            "{}\n{}",
            render::added(added),
            needs(&preset, has_app, &format!("toolgate server update {server}"))
        ),
    })
}

async fn preset(client: &Client, name: &str) -> anyhow::Result<Value> {
    let presets = client.get(&["presets"]).await?.value;
    each(&presets["items"]).find(|preset| preset["name"] == name).cloned().with_context(|| {
        let names: Vec<_> = each(&presets["items"]).map(|preset| cell(&preset["name"])).collect();
        format!("{name} is not a preset ({}); give a URL, or end the line with -- COMMAND", names.join(", "))
    })
}

/// What a preset needs of the admin. `command` is the line that the app's flags go on.
fn needs(preset: &Value, has_app: bool, command: &str) -> String {
    let callback = format!("Its callback URL is {}", cell(&preset["callback_url"]));
    let mut lines = Vec::new();
    match preset["app"].as_str() {
        Some(how) if !has_app => {
            lines.push(format!("To connect by OAuth, members need an app of yours. {how}"));
            lines.push(callback);
            lines.push(format!("Then: {command} --client-id ID --client-secret-env VARIABLE"));
            lines.extend(
                preset["token"]
                    .as_str()
                    .map(|token| format!("With no app, each member pastes a token instead. {token}")),
            );
        }
        Some(_) => lines.push(callback),
        None => lines.extend(["It needs no app: the gateway registers itself.".into(), callback]),
    }
    lines.extend(preset["note"].as_str().map(Into::into));
    lines.join("\n")
}
