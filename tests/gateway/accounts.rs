//! Personal accounts, and the browser session that connecting one takes.

mod fleet;
mod lifecycle;
mod links;
mod oidc;
mod presets;
pub mod provider;
mod refresh;
mod sign_in;
mod tokens;

use provider::{Kind, Provider};
use serde_json::{Value, json};

use crate::support::{
    api::{Api, Reply},
    browser::Browser,
    gateway::TestGateway,
    scene::Scene,
};

/// A scene whose server `own` is personal, open to all and allows all.
async fn scene_with(provider: &Provider, flags: &[&str]) -> Scene {
    let scene = Scene::around(TestGateway::start_with(flags).await).await;
    add(&scene, &provider.url(), json!({"auth": {"type": "personal"}})).await;
    scene
}

async fn add(scene: &Scene, url: &str, fields: Value) {
    let mut server = json!({"name": "own", "url": url, "projects": "all", "allow": "all"});
    server.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    scene.admin.post("/servers", server).await.ok();
}

/// A standard provider, at which the admin has connected by OAuth and selected `own.whoami`.
async fn connected(seconds: Option<u64>) -> (Scene, Provider) {
    let provider = Provider::start(Kind::Notion).await;
    provider.state().expires_in = seconds;
    let scene = scene_with(&provider, &[]).await;
    scene.admin.connect_by_oauth().await;
    scene.agent.select("own.whoami").await;
    (scene, provider)
}

impl Api {
    async fn account(&self, field: &str) -> String {
        self.get("/servers/own/account").await.ok()[field].as_str().unwrap().into()
    }

    async fn paste(&self, body: Value) -> Reply {
        Reply::to(self.request(reqwest::Method::PUT, "/servers/own/account").json(&body)).await
    }

    pub async fn connect_by_oauth(&self) {
        Browser::signed_in(self).await.connect(&self.account("link").await).await;
    }
}
