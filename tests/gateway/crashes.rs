//! Killing the gateway or its nats-server under load: no call without a record, and none sent twice.

use std::collections::{HashMap, HashSet};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use toolgate_events::ActivityEvent;

use crate::support::{
    scene::{Scene, labelled_call},
    wait::until,
};

const CALLERS: usize = 12;
/// Keeps the load within one page of Activity.
const CALLS_EACH: usize = 80;

/// What each call's agent was told, by label. `None` if no reply came.
type Verdicts = HashMap<String, Option<String>>;

/// Strikes while calls are flowing. Each caller stops at its first failure.
async fn under_load(scene: &Scene, strike: impl FnOnce()) -> Verdicts {
    let (mut callers, struck) = (JoinSet::new(), CancellationToken::new());
    for caller in 0..CALLERS {
        let (agent, struck) = (scene.agent.clone(), struck.clone());
        callers.spawn(async move {
            let mut verdicts = Vec::new();
            for call in 0..CALLS_EACH {
                let label = format!("call-{caller}-{call}");
                let verdict =
                    labelled_call(&agent, "fixture.echo", &label).await.map(|reply| reply.verdict());
                let failed = verdict.as_deref() != Some("ok");
                verdicts.push((label, verdict));
                if failed {
                    assert!(struck.is_cancelled(), "a call failed too early: {verdicts:?}");
                    break;
                }
            }
            verdicts
        });
    }
    scene.upstream.wait_for("tools/call", 100).await;
    struck.cancel();
    strike();
    callers.join_all().await.into_iter().flatten().collect()
}

/// Compares what the agents heard, the upstream received, the stream holds and Activity shows.
async fn reconcile(scene: &Scene, verdicts: &Verdicts) {
    let rows = scene.gateway.admin().activity("limit=1000").await;
    let statuses: HashMap<_, _> =
        rows.iter().map(|row| (row["session"].as_str().unwrap(), row["status"].as_str().unwrap())).collect();
    let mut started = HashSet::new();
    for recorded in scene.gateway.streams().await.events().await {
        if let ActivityEvent::CallStarted(call) = recorded.event.data {
            assert!(started.insert(call.session.unwrap().to_string()), "a call started twice");
        }
    }
    assert_eq!(rows.len(), started.len());

    let mut arrived = HashSet::new();
    for call in scene.upstream.calls() {
        let arguments: Value = serde_json::from_str(call.arguments.unwrap().get()).unwrap();
        let label = arguments["label"].as_str().unwrap().to_owned();
        assert!(started.contains(&label), "{label} was sent without a record");
        assert!(arrived.insert(label.clone()), "{label} arrived twice");
    }
    for (label, verdict) in verdicts {
        let story = (verdict.as_deref(), statuses.get(label.as_str()).copied(), arrived.contains(label));
        let consistent = matches!(
            story,
            (Some("ok") | None, Some("ok" | "unknown"), true)
                | (Some("not_sent"), Some("not_sent") | None, false)
                | (None, Some("unknown") | None, false)
        );
        assert!(consistent, "{label} (told, recorded, arrived): {story:?}");
    }
}

#[tokio::test]
async fn a_killed_gateway_leaves_every_sent_call_on_record() {
    let mut scene = Scene::start().await;
    let nats = scene.gateway.private_nats();
    assert!(nats.is_running().await);
    let open = scene.begin_slow_call().await;

    let verdicts = under_load(&scene, || scene.gateway.signal(Signal::KILL)).await;

    assert!(verdicts.values().any(Option::is_none) && open.await.unwrap().is_none());
    scene.gateway.exited().await;
    until("the orphaned nats-server to end", async || !nats.is_running().await).await;
    scene.upstream.release();
    scene.gateway.launch().await;
    reconcile(&scene, &verdicts).await;
    assert_eq!(scene.outcomes("session=slow").await, json!([["unknown", "abandoned"]]));
    assert_eq!(scene.echo().await, "ok");
}

#[tokio::test]
async fn a_killed_nats_server_is_replaced_and_no_outcome_is_lost() {
    let mut scene = Scene::start().await;
    let killed = scene.gateway.private_nats();
    let open = scene.begin_slow_call().await;

    let verdicts = under_load(&scene, || {
        killed.signal(Signal::KILL);
        scene.upstream.release();
    })
    .await;

    assert!(verdicts.values().any(|verdict| verdict.as_deref() == Some("not_sent")));
    assert_eq!(open.await.unwrap().unwrap().verdict(), "ok");
    scene.until_ready().await;
    reconcile(&scene, &verdicts).await;
    assert_eq!(scene.outcomes("session=slow").await, json!([["ok", null]]));
    assert_eq!(scene.outcomes("status=unknown").await, json!([]));
    assert_eq!(scene.echo().await, "ok");

    let replacement = scene.gateway.private_nats();
    assert!(replacement.is_running().await && !killed.is_running().await);
    scene.gateway.restart().await;
    assert!(!replacement.is_running().await);
    assert_eq!(scene.echo().await, "ok");
}
