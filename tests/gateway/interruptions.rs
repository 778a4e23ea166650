//! A call in flight runs to its end, whether its client hangs up or the gateway is told to stop.

use rustix::process::Signal;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{
    agent::{Agent, execution},
    scene::Scene,
    wait::{until, within_deadline},
};

/// Returns once the upstream has the call and the gateway has dropped the client's connection.
async fn call_and_hang_up(scene: &Scene) {
    let (Agent { token, session, .. }, body) = (&scene.agent, execution("fixture.slow", "{}"));
    let host = scene.gateway.url.trim_start_matches("http://");
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {token}\r\n\
         mcp-session-id: {session}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut socket = TcpStream::connect(host).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    scene.upstream.wait_for("tools/call", 1).await;
    socket.shutdown().await.unwrap();
    within_deadline("the connection to close", socket.read_to_end(&mut Vec::new())).await.unwrap();
}

async fn ask_to_stop(scene: &Scene) {
    scene.gateway.signal(Signal::TERM);
    until("the shutdown to begin", async || scene.gateway.log().contains("stopping once")).await;
}

async fn outcome_after_exit(scene: &mut Scene) -> serde_json::Value {
    assert!(scene.gateway.exited().await.success());
    scene.gateway.launch().await;
    assert_eq!(scene.upstream.calls().len(), 1);
    scene.outcomes("").await
}

#[tokio::test]
async fn the_real_outcome_is_recorded_after_the_client_hangs_up() {
    let scene = Scene::start().await;
    call_and_hang_up(&scene).await;
    assert_eq!(scene.outcomes("").await, json!([["running", null]]));

    scene.upstream.release();

    until("the outcome", async || scene.outcomes("status=running").await == json!([])).await;
    assert_eq!(scene.outcomes("").await, json!([["ok", null]]));
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn a_shutdown_answers_and_records_the_call_in_flight() {
    let mut scene = Scene::start().await;
    let call = scene.begin_slow_call().await;
    ask_to_stop(&scene).await;

    scene.upstream.release();

    assert_eq!(call.await.unwrap().unwrap().verdict(), "ok");
    assert_eq!(outcome_after_exit(&mut scene).await, json!([["ok", null]]));
}

#[tokio::test]
async fn a_shutdown_waits_for_a_call_whose_client_has_gone() {
    let mut scene = Scene::start().await;
    call_and_hang_up(&scene).await;
    ask_to_stop(&scene).await;

    scene.upstream.release();

    assert_eq!(outcome_after_exit(&mut scene).await, json!([["ok", null]]));
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_leaves_the_call_unknown() {
    let mut scene = Scene::start().await;
    let _call = scene.begin_slow_call().await;
    ask_to_stop(&scene).await;

    scene.gateway.signal(Signal::TERM);

    assert_eq!(outcome_after_exit(&mut scene).await[0][0], "unknown");
}
