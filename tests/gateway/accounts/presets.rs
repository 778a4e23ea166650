//! Each preset, against a stand-in. Its real address is never contacted.

use serde_json::json;

use super::{Kind, Provider, add, provider::APP};
use crate::support::{browser::Browser, gateway::TestGateway, scene::Scene};

#[tokio::test]
async fn each_preset_connects_refreshes_and_lapses() {
    let scene = Scene::of([]).await;
    let app = json!({"type": "personal", "client_id": APP[0], "client_secret": APP[1]});
    let presets = scene.admin.get("/presets").await.ok()["items"].take();
    for (name, kind, auth, scope) in [
        ("github", Kind::Github, Some(&app), "repo read:org read:user user:email"),
        ("slack", Kind::Slack, Some(&app), "search:read.public channels:history chat:write"),
        ("jira", Kind::Atlassian, None, "read:jira-work offline_access"),
        ("notion", Kind::Notion, None, "default"),
    ] {
        let provider = Provider::start(kind).await;
        let preset = presets.as_array().unwrap().iter().find(|preset| preset["name"] == name).unwrap();
        let mut url: url::Url = provider.url().parse().unwrap();
        url.set_query(preset["url"].as_str().unwrap().split_once('?').map(|(_, query)| query));
        add(&scene, url.as_str(), json!({"preset": name, "auth": auth})).await;
        scene.admin.connect_by_oauth().await;
        assert_eq!(provider.state().authorizations[0]["scope"], scope);
        scene.succeed(&scene.agent, "own.whoami").await;

        provider.state().credentials.clear();
        scene.attempt(&scene.agent, "own.whoami").await;
        assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok", "{name}");

        scene.admin.connect_by_oauth().await;
        scene.agent.select("own.whoami").await;
        provider.state().credentials.clear();
        provider.state().refresh_tokens.clear();
        scene.attempt(&scene.agent, "own.whoami").await;
        assert_eq!(scene.admin.account("status").await, "needs_reconnecting", "{name}");
        scene.admin.delete("/servers/own").await.ok();
    }
}

#[tokio::test]
async fn a_presets_name_is_enough_to_give_its_address_and_personal_auth() {
    let gateway = TestGateway::start().await;
    for (name, origin) in [
        ("github", "https://api.githubcopilot.com"),
        ("slack", "https://mcp.slack.com"),
        ("jira", "https://mcp.atlassian.com"),
        ("notion", "https://mcp.notion.com"),
    ] {
        // A dry run contacts nobody.
        let server = json!({"name": name, "preset": name, "projects": "all"});
        let preview = gateway.admin().post("/servers?dry_run=true", server).await.ok();
        for (field, value) in [("origin", origin), ("auth", "personal")] {
            let change = json!({"field": field, "kind": "added", "to": value});
            assert!(preview["changes"].as_array().unwrap().contains(&change), "{preview}");
        }
    }
}

#[tokio::test]
async fn an_overridden_preset_never_falls_back_on_the_real_provider() {
    let (scene, provider) = (Scene::of([]).await, Provider::start(Kind::Github).await);
    // With an app, a fallback would show as a link in the page, and nothing would be dialled.
    add(
        &scene,
        &provider.url(),
        json!({"preset": "github", "auth": {"type": "personal", "client_id": APP[0]}}),
    )
    .await;
    provider.state().publishes_metadata = false;
    let page = Browser::signed_in(&scene.admin).await.submit(&scene.admin.account("link").await, &[]).await;
    page.assert_page(502, "no OAuth metadata");
}

#[tokio::test]
async fn the_command_line_says_what_a_preset_needs_and_takes_an_atlassian_token() {
    let (mut gateway, provider) = (TestGateway::start().await, Provider::start(Kind::Atlassian).await);
    let needs = String::from_utf8(gateway.run(&["server", "add", "github"]).await.stderr).unwrap();
    for part in [
        "--projects",
        "--client-id",
        "--client-secret-env",
        &format!("{}/oauth/callback", gateway.url),
        "token",
    ] {
        assert!(needs.contains(part), "{part} is not in {needs}");
    }
    let added = gateway
        .cli(&["server", "add", "own", &provider.url(), "--preset", "jira", "--projects", "all"])
        .await;
    assert!(added.contains("toolgate account connect own") && added.contains("needs no app"), "{added}");
    assert!(gateway.cli(&["account", "connect", "own"]).await.contains("/connect/own?link="));

    provider.state().credentials.insert("Basic bWVtYmVyQGV4YW1wbGUuY29tOmtleQ==".into(), "member".into());
    gateway.variables.push(("KEY".into(), "key".into()));
    let connect = ["account", "connect", "own", "--token-env", "KEY", "--email", "member@example.com"];
    assert_eq!(gateway.cli(&connect).await, "own: connected.\n");
}
