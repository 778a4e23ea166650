//! A server's URL and credentials, and servers that do not answer.

use serde_json::json;

use crate::support::{
    checks::column,
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

#[tokio::test]
async fn a_new_url_or_credential_ends_selections_and_credentials_stay_with_their_origin() {
    let (scene, elsewhere) =
        (Scene::of([Tool::new("echo")]).await, FixtureUpstream::start([Tool::new("echo")]).await);
    let agent = &scene.agent;
    agent.select("fixture.echo").await;
    scene.change_server(json!({"url": scene.upstream.url(), "description": "The same connection"})).await;
    assert_eq!(scene.attempt(agent, "fixture.echo").await, "ok ok");

    for (change, header, value) in [
        (json!({"auth": {"type": "shared", "headers": {"X-Key": "secret-1"}}}), "x-key", "secret-1"),
        (json!({"auth": {"type": "shared", "token": "secret-2"}}), "authorization", "Bearer secret-2"),
        (json!({"url": format!("{}?v=2", scene.upstream.url())}), "authorization", "Bearer secret-2"),
    ] {
        scene.change_server(change).await;
        assert_eq!(scene.attempt(agent, "fixture.echo").await, "search_required denied selection_changed");
        scene.succeed(agent, "fixture.echo").await;
        assert_eq!(scene.upstream.calls().pop().unwrap().headers[header], value);
    }

    let moved = scene.admin.patch("/servers/fixture", json!({"url": elsewhere.url()})).await;
    moved.assert_problem(400, "invalid_request", "new origin");
    scene.upstream.configure(|settings| settings.redirect = Some((307, elsewhere.url())));
    assert_eq!(scene.attempt(agent, "fixture.echo").await, "not_sent not_sent request_refused");
    assert!(elsewhere.requests().is_empty());

    scene.change_server(json!({"url": elsewhere.url(), "auth": {"type": "none"}})).await;
    scene.succeed(agent, "fixture.echo").await;
    assert!(!format!("{:?}", elsewhere.requests()).contains("secret"));
}

#[tokio::test]
async fn a_replaced_or_removed_connection_ends_its_upstream_session() {
    let scene = Scene::of([Tool::new("echo")]).await;
    scene.change_server(json!({"auth": {"type": "shared", "token": "secret"}})).await;
    scene.upstream.wait_for("DELETE", 1).await;
    scene.admin.delete("/servers/fixture").await.ok();
    scene.upstream.wait_for("DELETE", 2).await;
}

#[tokio::test]
async fn dead_servers_hold_up_neither_the_start_nor_the_others_and_are_not_called_connected() {
    let mut scene = Scene::with_flags(&["--list-timeout=5m"], [Tool::new("echo")]).await;
    let start = async || FixtureUpstream::start([Tool::new("echo")]).await;
    let (hanging, refusing) = (start().await, start().await);
    scene.gateway.add_server("hanging", &hanging).await;
    scene.gateway.add_server("refusing", &refusing).await;
    hanging.hold("initialize");
    refusing.stop().await;
    scene.gateway.restart().await;

    assert_eq!(scene.agent.search(json!({"query": "echo"})).await.len(), 3);
    assert_eq!(scene.attempt(&scene.agent, "fixture.echo").await, "ok ok");
    assert_eq!(scene.attempt(&scene.agent, "refusing.echo").await, "not_sent not_sent unreachable");
    let statuses = async || {
        column(
            scene.agent.helper("connections", json!({})).await.text_block()["servers"].as_array().unwrap(),
            "status",
        )
    };
    until("each status", async || statuses().await == ["connected", "connecting", "unavailable"]).await;
    hanging.release();
    refusing.restart().await;
    until("both to recover", async || statuses().await == ["connected"; 3]).await;
}
