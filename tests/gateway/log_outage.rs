//! While the log cannot be reached no call leaves, and afterwards all is as before.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{gateway::TestGateway, nats::SharedNats, scene::Scene};

async fn assert_nothing_passes(scene: &Scene) {
    assert_eq!(scene.echo().await, "not_sent");
    assert_eq!((scene.probe("/readyz").await, scene.probe("/healthz").await), (503, 200));
    assert_eq!(scene.echo().await, "not_sent");
    assert!(scene.upstream.calls().is_empty());
}

async fn assert_recovery(scene: &Scene) {
    scene.until_ready().await;
    assert_eq!(scene.echo().await, "ok");
    scene.gateway.admin().post("/projects", json!({"name": "ops"})).await.ok();
    assert_eq!(scene.outcomes("status=ok").await, json!([["ok", null]]));
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn a_call_whose_record_is_stored_too_late_is_never_sent() {
    let scene = Scene::start().await;
    scene.gateway.private_nats().signal(Signal::STOP);
    assert_nothing_passes(&scene).await;

    scene.gateway.private_nats().signal(Signal::CONT);
    assert_recovery(&scene).await;
    assert_eq!(scene.outcomes("").await, json!([["ok", null], ["not_sent", "log_unavailable"]]));
}

#[tokio::test]
async fn calls_and_commands_are_refused_until_a_shared_nats_is_back() {
    let mut nats = SharedNats::start().await;
    let scene = Scene::around(TestGateway::start_with(&["--nats-url", &nats.url()]).await).await;
    nats.kill().await;
    assert_nothing_passes(&scene).await;
    assert_eq!(scene.gateway.admin().post("/projects", json!({"name": "ops"})).await.status, 503);

    nats.launch().await;
    assert_recovery(&scene).await;
    assert!(!scene.gateway.log().contains(SharedNats::PASSWORD));
}
