//! Background work is done by one node, and moves to another when that one dies.

use rustix::process::Signal;
use serde_json::{Value, json};
use toolgate::log::SEALS;
use toolgate_events::{ActivityEvent, activity::Cause};

use crate::support::{
    gateway::TestGateway,
    nats::{SharedNats, Streams},
    provider::{FixtureProvider, MODEL},
    scene::Scene,
    upstream::Tool,
    wait::until,
};

/// The scene's gateway started first, so it is on duty.
async fn pair(nats: &SharedNats, flags: &[&str]) -> (Scene, TestGateway) {
    let [first] = TestGateway::fleet(&nats.url(), flags).await;
    let scene = Scene::around(first).await;
    let [second] = TestGateway::fleet(&nats.url(), flags).await;
    (scene, second)
}

async fn outcomes(gateway: &TestGateway) -> Value {
    gateway.admin().activity("").await.iter().map(|call| json!([call["status"], call["reason"]])).collect()
}

#[tokio::test]
async fn a_silent_nodes_calls_are_closed_once_and_its_own_outcome_wins() {
    let (nats, provider) = (SharedNats::start().await, FixtureProvider::start([]).await);
    let (scene, mut second) = pair(&nats, &[]).await;
    scene.gateway.add_provider(&provider).await;
    provider.hold(true);
    let key = scene.gateway.model_key(json!({})).await;
    let request = crate::support::api::HTTP.post(format!("{}/v1/chat/completions", scene.gateway.url));
    let asked = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]});
    let completion = tokio::spawn(request.bearer_auth(key.secret).json(&asked).send());
    provider.wait_for(1).await;
    let call = scene.begin_slow_call().await;

    second.restart().await;
    assert_eq!(outcomes(&second).await, json!([["running", null], ["running", null]]));

    scene.gateway.signal(Signal::STOP);
    let abandoned = json!([["unknown", "abandoned"], ["unknown", "abandoned"]]);
    until("the calls to be closed", async || outcomes(&second).await == abandoned).await;

    scene.gateway.signal(Signal::CONT);
    scene.upstream.release();
    provider.hold(false);
    until("the real outcomes", async || outcomes(&second).await == json!([["ok", null], ["ok", null]])).await;
    drop((call, completion));
    let events = Streams::connect(&nats.url()).await.events::<ActivityEvent>().await;
    let closings = events.iter().filter(
        |it| matches!(&it.event.data, ActivityEvent::CallFinished(call) if call.cause == Some(Cause::Abandoned)),
    );
    assert_eq!(closings.count(), 2);
}

#[tokio::test]
async fn listing_retention_and_sealing_move_to_the_surviving_node() {
    let nats = SharedNats::start().await;
    let (mut scene, second) = pair(&nats, &[]).await;
    let server = async || second.admin().get("/servers/fixture").await.ok();
    let listings = scene.upstream.received("tools/list").len();
    let listed_at = scene.server().await["listed_at"].clone();
    assert!(listed_at.is_string());
    until("news of the listing", async || server().await["listed_at"] == listed_at).await;
    assert_eq!(scene.upstream.received("tools/list").len(), listings);

    assert_eq!(scene.echo().await, "ok");
    scene.upstream.configure(|settings| settings.tools = vec![Tool::new("echo")]);
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
    second.admin().patch("/settings", json!({"retention_days": 30})).await.ok();

    until("a new listing", async || server().await["tools"].as_array().unwrap().len() == 1).await;
    let streams = Streams::connect(&nats.url()).await;
    let kept = async || streams.info(toolgate_events::Stream::Activity).await.config.max_age;
    until("the retention", async || kept().await == std::time::Duration::from_hours(30 * 24)).await;
    until("a seal", async || !streams.stored(SEALS).await.is_empty()).await;
}
