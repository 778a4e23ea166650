//! Real servers behind the gateway, on every transport and of both eras.

mod commands;
mod sse;

use serde_json::{Value, json};

use crate::support::{
    agent::message,
    gateway::TestGateway,
    peers::{self, EVERYTHING, HttpPeer},
    scene::Scene,
    upstream::Tool,
};

async fn gateway() -> TestGateway {
    TestGateway::start_with(&["--allow-commands"]).await
}

/// Adds a server that is open to all and allows all.
async fn add(gateway: &TestGateway, name: &str, mut server: Value) -> Value {
    (server["name"], server["projects"], server["allow"]) = (name.into(), "all".into(), "all".into());
    gateway.admin().post("/servers", server).await.ok()
}

/// The first text of the action's result.
async fn text_of(gateway: &TestGateway, action: &str, arguments: Value) -> Value {
    let (server, _) = action.split_once('.').unwrap();
    gateway.admin().post(&format!("/servers/{server}/refresh"), json!({})).await.ok();
    let agent = gateway.agent().await;
    agent.select(action).await;
    agent.execute(action, arguments).await.ok()["result"]["content"][0]["text"].take()
}

async fn echoes(servers: impl IntoIterator<Item = (&str, Value)>) {
    let gateway = gateway().await;
    for (name, server) in servers {
        add(&gateway, name, server).await;
        let echoed = text_of(&gateway, &format!("{name}.echo"), json!({"message": "é\nß"})).await;
        assert_eq!(echoed, "Echo: é\nß", "{name}");
    }
}

#[tokio::test]
async fn the_reference_server_works_on_all_three_transports() {
    let (http, sse) =
        tokio::join!(HttpPeer::start(EVERYTHING, "streamableHttp"), HttpPeer::start(EVERYTHING, "sse"));
    echoes([
        ("http", json!({"url": http.url})),
        ("chosen", json!({"url": sse.url, "transport": "sse"})),
        ("detected", json!({"url": sse.url})),
        ("stdio", peers::node_server(&[EVERYTHING, "stdio"])),
    ])
    .await;
}

#[tokio::test]
async fn a_modern_server_from_the_official_sdk_works_over_http_and_stdio() {
    let http = HttpPeer::start("modern_server.js", "streamableHttp").await;
    echoes([
        ("http", json!({"url": http.url})),
        ("stdio", peers::node_server(&["modern_server.js", "stdio"])),
    ])
    .await;
}

#[tokio::test]
async fn real_servers_report_a_subscribed_resource() {
    let (gateway, http) = tokio::join!(gateway(), HttpPeer::start("modern_server.js", "streamableHttp"));
    let document = "demo://resource/dynamic/text/1";
    for (name, mut server, uri, tool) in [
        ("legacy", peers::node_server(&[EVERYTHING, "stdio"]), document, "toggle-subscriber-updates"),
        ("stdio", peers::node_server(&["modern_server.js", "stdio"]), "modern://note", "touch"),
        ("http", json!({"url": http.url}), "modern://note", "touch"),
    ] {
        server["resources"] = true.into();
        add(&gateway, name, server).await;
        gateway.admin().post(&format!("/servers/{name}/refresh"), json!({})).await.ok();
        let agent = gateway.agent().await.at(&format!("/servers/{name}")).await;
        let mut events = agent.listen().await;
        let reply = agent.send(message("resources/subscribe", json!({"uri": uri}))).await.ok();
        assert_eq!(reply["result"], json!({}), "{name}: {reply}");
        assert_eq!(agent.helper(tool, json!({})).await.verdict(), "ok", "{name}");
        while events.next().await.get("params").unwrap()["uri"] != uri {}
    }
}

#[tokio::test]
async fn the_filesystem_server_is_added_from_the_command_line_and_run_by_npx() {
    let (gateway, folder) = (gateway().await, tempfile::tempdir().unwrap());
    let (note, shared) = (folder.path().join("note.txt"), folder.path().to_str().unwrap());
    std::fs::write(&note, "A note").unwrap();
    let add = ["server", "add", "files", "--projects", "all", "--allow", "all", "--cwd", peers::FOLDER];
    let command =
        ["-e", "npm_config_update_notifier=false", "--", "npx", "--offline", "mcp-server-filesystem", shared];
    gateway.cli(&[&add[..], &command].concat()).await;
    assert_eq!(text_of(&gateway, "files.read_text_file", json!({"path": note})).await, "A note");
    let shown = gateway.cli(&["server", "show", "files"]).await;
    assert!(shown.contains("npx") && shown.contains("stdio") && !shown.contains(shared), "{shown}");
}

#[tokio::test]
async fn a_tool_with_an_invalid_header_annotation_is_set_aside() {
    let schema = json!({"properties": {"a": {"type": "object", "x-mcp-header": "A"}}});
    let scene =
        Scene::of([Tool::new("good"), Tool::defined(json!({"name": "bad", "inputSchema": schema}))]).await;
    let server = scene.admin.get("/servers/fixture").await.ok();
    assert_eq!(
        (server["tools"].as_array().unwrap().len(), &server["set_aside"][0]["name"]),
        (1, &json!("bad"))
    );
    assert!(server["set_aside"][0]["reason"].to_string().contains("x-mcp-header"));
}
