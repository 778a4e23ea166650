//! Conversations and their selections: whose they are, and how long they last.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{
    agent::{Agent, execution, message, tool_call},
    api::{HTTP, Reply},
    scene::Scene,
    upstream::Tool,
    wait::until,
};

const LIFETIME: Duration = Duration::from_secs(4);

#[tokio::test]
async fn a_selection_belongs_to_one_session_and_a_session_to_one_token() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let agent = &scene.agent;
    agent.select("fixture.echo").await;
    let sibling = Agent::connect(&scene.gateway.url, &agent.token).await;
    assert_eq!(scene.attempt(&sibling, "fixture.echo").await, "search_required denied not_selected");

    let foreign = Agent { session: agent.session.clone(), ..scene.gateway.agent().await };
    let invented = Agent { session: "invented".into(), ..agent.clone() };
    assert_eq!(Reply::to(foreign.request(Method::DELETE)).await.status, 404);
    assert_eq!(Reply::to(sibling.request(Method::DELETE)).await.status, 204);
    for body in [execution("fixture.echo", "{}"), tool_call("search_tools", json!({"query": "echo"}))] {
        let bare = HTTP.post(&agent.endpoint).bearer_auth(&agent.token).body(body.clone());
        Reply::to(bare).await.assert_rpc_error(400, -32600, "Mcp-Session-Id");
        for stranger in [&foreign, &invented, &sibling] {
            stranger.send(body.clone()).await.assert_rpc_error(404, -32600, "initialize again");
        }
    }
    assert!(scene.upstream.calls().is_empty());
    assert_eq!(scene.attempt(agent, "fixture.echo").await, "ok ok");
}

#[tokio::test]
async fn use_renews_sessions_and_selections_and_disuse_ends_them() {
    let flags = ["--selection-lifetime", "4s", "--context-lifetime", "4s"];
    let scene = Scene::with_flags(&flags, [Tool::new("used"), Tool::new("unused")]).await;
    let (agent, idle) = (&scene.agent, scene.gateway.agent().await);
    agent.select("fixture.unused").await;
    agent.select("fixture.used").await;
    let end = Instant::now() + LIFETIME;
    until("a lifetime of use", async || {
        sleep(LIFETIME / 40).await;
        let is_over = Instant::now() > end;
        assert_eq!(agent.execute("fixture.used", json!({})).await.verdict(), "ok");
        is_over
    })
    .await;

    assert_eq!(scene.attempt(agent, "fixture.unused").await, "search_required denied selection_expired");
    scene.succeed(agent, "fixture.unused").await;
    idle.send(message("ping", "{}")).await.assert_rpc_error(404, -32600, "initialize again");
}
