//! Slow clients and too many clients: others are still served, or told to come back.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{
    agent::execution,
    api::{HTTP, Reply},
    checks::column,
    gateway::TestGateway,
    scene::Scene,
    wait::{until, within_deadline},
};

async fn begin(scene: &Scene, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(scene.gateway.url.trim_start_matches("http://")).await.unwrap();
    // The gateway may refuse it before the end.
    drop(stream.write_all(text.as_bytes()).await);
    stream
}

fn head(scene: &Scene, path: &str, length: usize) -> String {
    let token = &scene.agent.token;
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n"
    )
}

#[tokio::test]
async fn slow_clients_lose_their_places_and_an_open_call_keeps_its_own() {
    let scene = Scene::around(TestGateway::start_with(&["--max-connections=8"]).await).await;
    let open = scene.begin_slow_call().await;
    let beginnings =
        [String::new(), "POST /mcp HTTP/1.1\r\nhost: loc".into(), head(&scene, "/mcp", 100) + "{"];
    let mut slow = Vec::new();
    for beginning in beginnings.iter().cycle().take(12) {
        slow.push(begin(&scene, beginning).await);
    }
    assert_eq!(scene.echo().await, "ok");
    scene.upstream.release();
    assert_eq!(open.await.unwrap().unwrap().verdict(), "ok");

    // Once the gateway is full again, each kind is closed in its turn.
    for _ in 0..16 {
        slow.push(begin(&scene, "").await);
    }
    for stream in &mut slow[..3] {
        assert_eq!(within_deadline("the close", stream.read(&mut [0])).await.unwrap_or(0), 0);
    }
}

#[tokio::test]
async fn with_every_connection_busy_a_caller_is_told_to_come_back() {
    let scene = Scene::around(TestGateway::start_with(&["--max-connections=2"]).await).await;
    let open = [scene.begin_slow_call().await, scene.begin_slow_call().await];
    let refused = scene.agent.execute("fixture.echo", json!({})).await;
    refused.assert_problem(503, "overloaded", "nothing was sent");
    assert_eq!((refused.header("retry-after"), scene.upstream.calls().len()), ("1", 2));
    scene.upstream.release();
    for call in open {
        assert_eq!(call.await.unwrap().unwrap().verdict(), "ok");
    }
    until("a place", async || scene.agent.execute("fixture.echo", json!({})).await.status == 200).await;
}

#[tokio::test]
async fn unfinished_large_bodies_hold_bounded_memory_and_small_calls_pass() {
    const LIMIT: usize = 1 << 20;
    let scene =
        Scene::around(TestGateway::start_with(&[&format!("--max-request-bytes={LIMIT}")]).await).await;
    let large = || scene.agent.send(execution("fixture.echo", json!({"text": "x".repeat(LIMIT - 200)})));
    assert_eq!(large().await.verdict(), "ok");

    let (unfinished, mut stalled) = (head(&scene, "/mcp", LIMIT) + &" ".repeat(LIMIT - 1), Vec::new());
    for _ in 0..18 {
        stalled.push(begin(&scene, &unfinished).await);
    }
    until("a refusal", async || large().await.headers.contains_key("retry-after")).await;
    assert_eq!(scene.echo().await, "ok");
    drop(stalled);
    until("room", async || large().await.status == 200).await;
}

#[tokio::test]
async fn endless_headers_are_refused() {
    let gateway = TestGateway::start().await;
    let request = HTTP.get(format!("{}/healthz", gateway.url)).header("x-filler", "x".repeat(33_000));
    assert_eq!(Reply::to(request).await.status, 431);
}

#[tokio::test]
async fn a_client_that_never_reads_loses_its_place() {
    let scene = Scene::around(TestGateway::start_with(&["--max-connections=2"]).await).await;
    let mut deaf = Vec::new();
    for _ in 0..2 {
        // The answers are far more than the sockets' buffers hold.
        deaf.push(
            begin(&scene, &"GET /api/v1/openapi.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(400)).await,
        );
    }
    until("a place", async || scene.agent.execute("fixture.echo", json!({})).await.status == 200).await;
}

#[tokio::test]
async fn a_revoked_token_is_refused_before_its_large_body_and_activity_shows_it() {
    let scene = Scene::start().await;
    let token = scene.admin.issue(json!({"kind": "mcp"})).await;
    scene.admin.delete(&format!("/tokens/{}", token.id)).await;
    let large = head(&scene, "/mcp", 1 << 20).replace(&scene.agent.token, &token.secret);
    let call = execution("fixture.echo", json!({}));
    let chunked = large.replace("content-length: 1048576", "transfer-encoding: chunked")
        + &format!("{:x}\r\n{call}\r\n0\r\n\r\n", call.len());
    for request in [large, chunked] {
        let (mut stream, mut status) = (begin(&scene, &request).await, [0; 12]);
        within_deadline("the refusal", stream.read_exact(&mut status)).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 401");
    }
    let rows = scene.admin.activity("status=denied").await;
    assert_eq!(column(&rows, "reason"), ["token_revoked"; 2]);
    assert_eq!(json!([rows[0]["server"], rows[1]["server"]]), json!(["fixture", null]));
}
