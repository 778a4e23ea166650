//! Each limit in the settings: what is within it works, and what is past it is refused by name.

use serde_json::json;

use crate::support::{
    agent::{Agent, execution, message},
    scene::Scene,
    upstream::{Behaviour, Tool},
};

#[tokio::test]
async fn sizes_depth_and_the_number_of_tools_are_limited() {
    let flags =
        ["--max-request-bytes=2000", "--max-result-bytes=9000", "--max-json-depth=8", "--max-tools=2"];
    let scene = Scene::with_flags(
        &flags,
        [Tool::new("echo"), Tool::new("large").does(Behaviour::text(&"x".repeat(9000)))],
    )
    .await;
    let agent = &scene.agent;
    agent.select("fixture.echo").await;
    let padded = |size: usize| format!("{:size$}", execution("fixture.echo", "{}"));
    let nested = |depth| execution("fixture.echo", r#"{"a":"#.repeat(depth) + "1" + &"}".repeat(depth));
    for within in [padded(2000), nested(8)] {
        assert_eq!(agent.send(within).await.verdict(), "ok");
    }
    agent.send(padded(2001)).await.assert_rpc_error(413, -32600, "2000 bytes");
    agent.send(nested(9)).await.assert_refusal("invalid_arguments", "limit of 8");
    scene.admin.post("/members", json!({"name": "x".repeat(4 << 20)})).await.assert_problem(
        413,
        "too_large",
        "2000 bytes",
    );
    assert_eq!(scene.upstream.calls().len(), 2);

    agent.select("fixture.large").await;
    agent.execute("fixture.large", json!({})).await.assert_refusal("outcome_unknown", "9000 bytes");
    scene.upstream.configure(|settings| settings.tools.push(Tool::new("third")));
    scene.refresh().await.assert_problem(502, "listing_failed", "limit of 2 tools");
}

#[tokio::test]
async fn calls_in_flight_their_time_and_sessions_are_limited() {
    let flags = ["--max-calls-in-flight=1", "--call-timeout=3s", "--max-sessions-per-token=2"];
    let scene = Scene::with_flags(&flags, [Tool::new("slow")]).await;
    let (agent, url) = (&scene.agent, &scene.gateway.url);
    let stalest = Agent::connect(url, &agent.token).await;
    agent.select("fixture.slow").await;
    scene.upstream.hold("slow");
    let (timed_out, excess) = tokio::join!(agent.execute("fixture.slow", json!({})), async {
        scene.upstream.wait_for("tools/call", 1).await;
        agent.execute("fixture.slow", json!({})).await
    });
    excess.assert_rpc_error(503, -32603, "limit of 1 calls");
    timed_out.assert_refusal("outcome_unknown", "within 3s");
    assert_eq!(scene.outcome(&timed_out).await, "outcome_unknown unknown timed_out");
    assert!(scene.ended("status=unknown").await["duration_ms"].as_u64().unwrap() >= 3000);
    assert_eq!(scene.upstream.calls().len(), 1);

    let newest = Agent::connect(url, &agent.token).await;
    for (session, status) in [(agent, 200), (&stalest, 404), (&newest, 200)] {
        assert_eq!(session.send(message("ping", "{}")).await.status, status);
    }
}
