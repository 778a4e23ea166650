//! Chats with a scripted model.

use serde_json::json;

use super::{Shown, Visitor, sent};
use crate::{
    privacy::files_holding,
    support::{
        api::Reply,
        checks::column,
        pair::Pair,
        provider::{FixtureProvider, MODEL, Turn},
        scene::Scene,
    },
};

async fn with_model(script: impl IntoIterator<Item = Turn>) -> (Scene, FixtureProvider) {
    let (scene, provider) = (Scene::start().await, FixtureProvider::start(script).await);
    scene.gateway.add_provider(&provider).await;
    (scene, provider)
}

impl Visitor {
    async fn begin_chat(&self, key: &str, model: &str) -> Reply {
        let fields = [("seen", "0"), ("model", &*format!("{key} {model}")), ("message", "private-prompt")];
        self.post(&format!("/playground/{}/message", uuid::Uuid::new_v4()), &fields).await
    }
}

impl<'a> Shown<'a> {
    async fn say(&self, message: &str) -> Shown<'a> {
        let fields = [("seen", &*self.page.attribute(r#"name="seen" value"#)), ("message", message)];
        self.visitor.follow(self.visitor.post(&format!("{}/message", self.url), &fields).await).await
    }
}

#[tokio::test]
async fn a_models_actions_each_wait_and_the_chat_is_one_session() {
    let echo = |text| json!({"name": "fixture.echo", "arguments": {"text": text}}).to_string();
    let (scene, provider) = with_model([
        Turn::calls(&[("execute_tool", &echo("unsearched")), ("search_tools", r#"{"query":"echo"}"#)]),
        Turn::calls(&[("execute_tool", &echo("private-one")), ("execute_tool", &echo("private-two"))]),
        Turn::says("<i>private-answer"),
    ])
    .await;
    let (key, admin) = (scene.gateway.model_key(json!({})).await, Visitor::admin(&scene).await);
    admin.get("/playground/chat").await.assert_page(200, &format!("{} {MODEL}", key.id));

    let first = admin.follow(admin.begin_chat(&key.id, MODEL).await).await;
    first.assert_shows(r#""text": "private-one""#);
    assert!(sent(&scene).is_empty());
    let second = first.decide(true).await;
    first.decide(true).await.assert_shows("Waiting for approval");
    let answered = second.decide(false).await;
    answered.assert_shows("<i>private-answer");
    assert_eq!(sent(&scene), [r#"{"text":"private-one"}"#]);

    let last = provider.requests()[2].json();
    let tools = last["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
    assert_eq!(column(tools, "name"), ["search_tools", "execute_tool", "connections"]);
    let told =
        column(last["messages"].as_array().unwrap().iter().filter(|one| one["role"] == "tool"), "content");
    for (place, words) in ["not selected", "fixture.echo", "private-one", "rejected"].iter().enumerate() {
        assert!(told[place].contains(words), "{told:?}");
    }

    tokio::join!(answered.say("Thanks"), answered.say("Thanks")).1.assert_shows("Hello there");
    assert_eq!(provider.requests().len(), 4);
    let rows = scene.admin.activity("").await;
    let mut sessions = column(&rows, "session");
    sessions.dedup();
    assert!(rows.len() == 9 && sessions.len() == 1 && sessions[0].starts_with("playground-"), "{rows:?}");
    scene.gateway.cli(&["audit", "verify"]).await;
    assert!(!files_holding(&scene.gateway.data_dir(), &sessions[0]).is_empty());
    for private in ["private-prompt", "private-one", "private-two", "private-answer"] {
        assert_eq!(files_holding(&scene.gateway.data_dir(), private), [""; 0]);
        assert!(!scene.gateway.log().contains(private));
    }
}

#[tokio::test]
async fn the_members_own_key_decides_the_models_and_the_budget() {
    let (scene, provider) = with_model([Turn::says("Costly").reporting(Some((50_000, 50_000)))]).await;
    let ((member, id), foreign) = (Visitor::member(&scene).await, scene.gateway.model_key(json!({})).await);
    member.get("/playground/chat").await.assert_page(200, "You have no model");
    assert_eq!(member.begin_chat(&foreign.id, MODEL).await.status, 404);

    let budget = json!({"tokens": 20_000, "period": "month"});
    let own = scene.gateway.model_key(json!({"member": id, "models": [MODEL], "budget": budget})).await;
    assert_eq!(member.begin_chat(&own.id, "unpriced").await.status, 404);
    let chat = member.follow(member.begin_chat(&own.id, MODEL).await).await;
    let chat = chat.say("More").await;
    chat.assert_shows("spent its budget");

    scene.admin.patch(&format!("/members/{id}"), json!({"permissions": ["mcp:use"]})).await.ok();
    chat.say("More").await.assert_shows("lacks the permission model:use");
    assert_eq!(provider.requests().len(), 1);
}

#[tokio::test]
async fn a_model_that_never_stops_is_stopped() {
    let (scene, provider) = with_model(vec![Turn::calls(&[("connections", "{}")]); 9]).await;
    let (key, admin) = (scene.gateway.model_key(json!({})).await, Visitor::admin(&scene).await);
    let stopped = admin.follow(admin.begin_chat(&key.id, MODEL).await).await;
    stopped.assert_shows("gave no answer");
    let requests = provider.requests();
    assert!(requests.len() == 9 && requests[8].json()["tools"].is_null());
    stopped.say("Go on").await.assert_shows("Hello there");
}

#[tokio::test]
async fn a_chat_goes_on_at_any_node_for_as_long_as_its_own_lives() {
    let echo = json!({"name": "fixture.echo", "arguments": {"text": "one"}}).to_string();
    let long = "word ".repeat(300_000);
    let script =
        [Turn::calls(&[("search_tools", r#"{"query":"echo"}"#), ("execute_tool", &echo)]), Turn::says(&long)];
    let (mut pair, provider) = (Pair::start().await, FixtureProvider::start(script).await);
    pair.scene.gateway.add_provider(&provider).await;
    let key = pair.scene.gateway.model_key(json!({})).await;
    let [here, there] =
        [0, 1].map(|node| Visitor { browser: Default::default(), origin: pair.urls[node].clone() });
    let cookies = Visitor::admin(&pair.scene).await.browser.cookies.lock().clone();
    for visitor in [&here, &there] {
        visitor.browser.cookies.lock().clone_from(&cookies);
    }

    let waiting = there.follow(here.begin_chat(&key.id, MODEL).await).await;
    waiting.decide(true).await.assert_shows(long.trim());
    assert_eq!(sent(&pair.scene), [r#"{"text":"one"}"#]);
    for _ in 0..2 {
        Visitor::admin(&pair.scene).await.get(&waiting.url).await.assert_page(404, "is gone");
    }
    pair.scene.gateway.stop().await;
    crate::support::wait::until("its end", async || there.get(&waiting.url).await.status == 404).await;
}
