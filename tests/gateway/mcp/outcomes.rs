//! A call is sent at most once, and its outcome is told as it is.

use std::time::Duration;

use serde_json::json;

use crate::support::{
    scene::Scene,
    upstream::{Behaviour, Tool},
    wait::until,
};

#[tokio::test]
async fn each_failure_has_its_own_answer_and_is_never_retried() {
    let cases = [
        (Behaviour::tool_error("it failed"), "error error tool_error", "it failed"),
        (
            Behaviour::RpcError { code: -32000, message: "it broke".into() },
            "upstream_error error rpc_error",
            "it broke",
        ),
        (Behaviour::Disconnect, "outcome_unknown unknown connection_lost", "Check the external system"),
        (Behaviour::BreakOff("application/json"), "outcome_unknown unknown connection_lost", "may have run"),
        (Behaviour::http(502, "text/html", "down"), "outcome_unknown unknown bad_reply", "502"),
        (
            Behaviour::http(401, "text/plain", "who"),
            "not_sent not_sent credential_refused",
            "safe to try again",
        ),
    ];
    let tools = cases
        .iter()
        .enumerate()
        .map(|(case, (does, ..))| Tool::new(&format!("case{case}")).does(does.clone()));
    let scene = Scene::of(tools).await;
    for (case, (_, outcome, words)) in cases.into_iter().enumerate() {
        let action = format!("fixture.case{case}");
        scene.agent.select(&action).await;
        let reply = scene.agent.execute(&action, json!({})).await;
        assert_eq!(scene.outcome(&reply).await, outcome);
        assert!(reply.text.contains(words), "{reply:?}");
        assert_eq!(scene.upstream.calls().len(), case + 1, "{outcome}");
    }
}

#[tokio::test]
async fn a_call_whose_client_hangs_up_is_running_until_its_real_outcome() {
    let scene = Scene::of([Tool::new("slow")]).await;
    scene.agent.select("fixture.slow").await;
    scene.upstream.hold("slow");
    tokio::select! {
        reply = scene.agent.execute("fixture.slow", json!({})) => panic!("{reply:?}"),
        _ = scene.upstream.wait_for("tools/call", 1) => {}
    }
    assert_eq!(scene.admin.activity("").await[0]["status"], "running");
    scene.upstream.release();
    assert_eq!(scene.ended("").await["status"], "ok");
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn agents_share_one_upstream_session_which_is_renewed_when_forgotten() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let upstream = &scene.upstream;
    for _ in 0..8 {
        scene.succeed(&scene.gateway.agent().await, "fixture.echo").await;
    }
    let calls = upstream.calls();
    assert_eq!(upstream.received("initialize").len(), 1);
    assert!(
        calls.iter().all(|call| call.connection < 4 && !call.headers.contains_key("authorization")),
        "{calls:?}"
    );

    scene.agent.select("fixture.echo").await;
    for status in [404, 400] {
        // With no standing stream to lose, only a call can find out.
        upstream
            .configure(|settings| (settings.unknown_session_status, settings.stream_status) = (status, 405));
        let sent = upstream.calls().len();
        upstream.forget_sessions();
        let first = scene.attempt(&scene.agent, "fixture.echo").await;
        assert!(["not_sent not_sent session_refused", "ok ok"].contains(&&*first), "{first}");
        assert_eq!(scene.attempt(&scene.agent, "fixture.echo").await, "ok ok");
        assert_eq!(upstream.calls().len(), sent + 2);
    }
}

#[tokio::test]
async fn a_call_after_the_upstream_closed_idle_connections_is_sent_once() {
    let scene = Scene::of([Tool::new("echo")]).await;
    scene.upstream.configure(|settings| {
        (settings.idle_timeout, settings.stream_status) = (Some(Duration::from_millis(500)), 405)
    });
    scene.upstream.restart().await;
    until("a new session", async || scene.refresh().await.status == 200).await;
    scene.succeed(&scene.agent, "fixture.echo").await;
    until("idle connections to close", async || scene.upstream.open_connections() == 0).await;
    scene.succeed(&scene.agent, "fixture.echo").await;
    assert_eq!(scene.upstream.calls().len(), 2);
}
