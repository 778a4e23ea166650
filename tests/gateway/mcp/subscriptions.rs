//! Resource subscriptions and changes of a server's lists, between clients and upstreams of either era.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, message},
    api::Reply,
    eras::{Events, LEGACY},
    scene::Scene,
    upstream::{MODERN, Tool},
    wait::until,
};

pub const SERVER: &str = "/servers/fixture";
pub const NOTE: &str = "fixture://note";
pub const OTHER: &str = "fixture://other";
const PROMPTS: &str = "notifications/prompts/list_changed";
const RESOURCES: &str = "notifications/resources/list_changed";

async fn open_scene(version: &'static str) -> Scene {
    let scene = Scene::speaking(version, [Tool::new("echo")]).await;
    scene.change_server(json!({"resources": true, "prompts": true})).await;
    scene
}

pub async fn ask(agent: &Agent, verb: &str, uri: &str) -> Value {
    agent.send(message(&format!("resources/{verb}"), json!({"uri": uri}))).await.ok()
}

/// A 2026-07-28 client's stream, and what the gateway agreed to report on it.
async fn listen(agent: &Agent, filter: Value) -> (Events, Value) {
    let request = agent.modern(SERVER).request("subscriptions/listen", json!({"notifications": filter}));
    let mut events = Events::of(request).await;
    let agreed = events.next().await["params"]["notifications"].take();
    (events, agreed)
}

/// The URI or else the method of each notice before `last`, without repeats.
pub async fn heard_until(events: &mut Events, last: &str) -> Vec<String> {
    let mut heard = Vec::new();
    loop {
        let notice = events.next().await;
        let what = notice["params"]["uri"].as_str().or(notice["method"].as_str()).unwrap().to_owned();
        if what == last {
            return heard;
        }
        if !heard.contains(&what) {
            heard.push(what);
        }
    }
}

async fn until_subscribed(scene: &Scene, uris: &[&str]) {
    until(&format!("subscriptions to {uris:?}"), async || scene.upstream.subscribed() == uris).await;
}

#[tokio::test]
async fn an_update_reaches_its_subscribers_who_share_one_subscription() {
    for version in [LEGACY, MODERN] {
        let scene = open_scene(version).await;
        let (agent, neighbour) = (scene.agent.at(SERVER).await, scene.agent.at(SERVER).await);
        assert_eq!(ask(&agent, "subscribe", NOTE).await["result"], json!({}), "{version}");
        let (mut legacy, mut bystander) = (agent.listen().await, neighbour.listen().await);
        let (mut modern, agreed) = listen(&scene.agent, json!({"resourceSubscriptions": [NOTE]})).await;
        assert_eq!(agreed, json!({"resourceSubscriptions": [NOTE]}));
        assert_eq!(scene.upstream.requests().iter().filter(|request| request.body.contains(NOTE)).count(), 1);
        ask(&neighbour, "subscribe", OTHER).await;
        until_subscribed(&scene, &[NOTE, OTHER]).await;

        ["fixture://note/part", OTHER, NOTE].into_iter().for_each(|uri| scene.upstream.update(uri));
        assert_eq!(heard_until(&mut legacy, NOTE).await, ["fixture://note/part"]);
        assert_eq!(heard_until(&mut modern, NOTE).await, ["fixture://note/part"]);
        assert_eq!(heard_until(&mut bystander, OTHER).await, [""; 0]);

        ask(&agent, "unsubscribe", NOTE).await;
        Reply::to(neighbour.request(Method::DELETE)).await;
        until_subscribed(&scene, &[NOTE]).await;
        drop(modern);
        until_subscribed(&scene, &[]).await;
    }
}

#[tokio::test]
async fn subscribing_and_hearing_take_the_permission_to_read() {
    for version in [LEGACY, MODERN] {
        let scene = open_scene(version).await;
        let agent = scene.agent.at(SERVER).await;
        let mut events = agent.listen().await;
        ask(&agent, "subscribe", NOTE).await;
        scene.upstream.notify(RESOURCES);
        assert_eq!(events.next().await["method"], RESOURCES);

        scene.change_server(json!({"resources": false})).await;
        scene.upstream.update(NOTE);
        scene.upstream.notify(RESOURCES);
        scene.upstream.notify(PROMPTS);
        assert_eq!(events.next().await["method"], PROMPTS);
        until_subscribed(&scene, &[]).await;
        assert_eq!(ask(&agent, "subscribe", OTHER).await["error"]["code"], -32601);
        let all = json!({"resourceSubscriptions": [OTHER], "resourcesListChanged": true, "promptsListChanged": true});
        let (mut modern, agreed) = listen(&scene.agent, all).await;
        assert_eq!(agreed, json!({"promptsListChanged": true}));
        scene.upstream.notify(PROMPTS);
        assert_eq!(modern.next().await["method"], PROMPTS);
        assert!(scene.upstream.requests().iter().all(|request| !request.body.contains(OTHER)));
    }
}

#[tokio::test]
async fn a_subscription_is_restored_after_a_restart_and_follows_a_new_credential() {
    for version in [LEGACY, MODERN] {
        let scene = open_scene(version).await;
        let (mut events, _) = listen(&scene.agent, json!({"resourceSubscriptions": [NOTE]})).await;
        scene.upstream.restart().await;
        // What happened meanwhile is unknown, so the subscriber is told to read again.
        assert_eq!(events.next().await["params"]["uri"], NOTE);
        until_subscribed(&scene, &[NOTE]).await;

        scene.change_server(json!({"auth": {"type": "shared", "token": "second"}})).await;
        until("a subscription with the new credential", async || {
            let requests = scene.upstream.requests();
            requests.iter().any(|sent| sent.body.contains(NOTE) && sent.headers.contains_key("authorization"))
        })
        .await;
    }
}

#[tokio::test]
async fn an_update_stays_within_the_account_that_it_came_through() {
    let scene = open_scene(MODERN).await;
    scene.change_server(json!({"auth": {"type": "personal"}})).await;
    let member = scene.person("member").await;
    let filter = json!({"resourceSubscriptions": [NOTE]});
    assert_eq!(listen(&member.agent, filter.clone()).await.1, json!({}));
    let mut streams = Vec::new();
    for (api, agent, token) in [(&scene.admin, &scene.agent, "first"), (&member.api, &member.agent, "second")]
    {
        Reply::to(api.request(Method::PUT, "/servers/fixture/account").json(&json!({"token": token})))
            .await
            .ok();
        streams.push(listen(agent, filter.clone()).await.0);
    }
    scene.upstream.update_for("first", "fixture://note/private");
    scene.upstream.update(NOTE);
    assert_eq!(heard_until(&mut streams[0], NOTE).await, ["fixture://note/private"]);
    assert_eq!(heard_until(&mut streams[1], NOTE).await, [""; 0]);
}

#[tokio::test]
async fn refusals_and_limits_are_named() {
    let scene = open_scene(LEGACY).await;
    let agent = scene.agent.at(SERVER).await;
    let refusal = async |uri: &str| ask(&agent, "subscribe", uri).await["error"]["message"].to_string();
    assert!(refusal("elsewhere://note").await.contains("the fixture has no such item"));
    assert!(refusal(&"x".repeat(2049)).await.contains("2048 bytes"));
    for number in 0..100 {
        assert_eq!(refusal(&format!("fixture://{number}")).await, "null");
    }
    assert!(refusal(NOTE).await.contains("at most 100"));
    assert_eq!(scene.upstream.subscribed().len(), 100);
}

#[tokio::test]
async fn a_token_has_only_its_share_of_streams_and_subscriptions() {
    let scene = Scene::with_flags(&["--max-sessions-per-token=21"], [Tool::new("echo")]).await;
    scene.change_server(json!({"resources": true})).await;
    let uris: Vec<_> = (0..100).map(|number| format!("fixture://{number}")).collect();
    let (filter, mut streams) = (json!({"resourceSubscriptions": uris}), Vec::new());
    for number in 0..21 {
        let (stream, agreed) = listen(&scene.agent, filter.clone()).await;
        assert_eq!(agreed == filter, number < 20, "{number}");
        streams.push(stream);
    }
    let another = || scene.agent.modern(SERVER).request("subscriptions/listen", json!({"notifications": {}}));
    assert!(Reply::to(another()).await.text.contains("a token may have 21 streams"));
    assert_eq!(listen(&scene.gateway.agent().await, filter.clone()).await.1, filter);
    streams.clear();
    until("a free stream", async || another().send().await.unwrap().status() == 200).await;
}
