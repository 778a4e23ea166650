//! Pasted tokens, and what each member is offered.

use serde_json::json;

use super::{Kind, Provider, scene_with};
use crate::support::{
    agent::message,
    checks::{column, standings},
};

#[tokio::test]
async fn each_member_sees_and_calls_with_their_own_account() {
    let provider = Provider::start(Kind::Github).await;
    provider.state().extra_tools.insert("one".into(), vec![("merge", "Merges"), ("wipe", "Wipes")]);
    let scene = scene_with(&provider, &[]).await;
    let (one, two) = (scene.person("member").await, scene.person("member").await);
    one.api.paste(provider.token_for("one")).await.ok();
    assert_eq!(two.api.paste(provider.token_for("two")).await.ok()["status"], "connected");

    let server = scene.admin.patch("/servers/own", json!({"allow": ["whoami", "merge"]})).await.ok();
    assert_eq!(standings(&server), ["merge allowed", "whoami allowed", "wipe not_allowed"]);
    assert_eq!(standings(&two.api.get("/servers/own").await.ok()), ["whoami allowed"]);
    for (person, user) in [(&one, "one"), (&two, "two")] {
        person.agent.select("own.whoami").await;
        assert_eq!(person.agent.execute("own.whoami", json!({})).await.text_block()["user"], user);
    }
    scene.succeed(&one.agent, "own.merge").await;
    assert!(two.agent.search(json!({"name": "own.merge"})).await.is_empty());
    assert_eq!(scene.attempt(&two.agent, "own.merge").await, "search_required denied unknown_action");

    for action in ["own.merge", "own.wipe", "own.invented"] {
        assert_eq!(scene.attempt(&scene.agent, action).await, "connect_required denied account_missing");
    }
    let search = async |query| scene.agent.helper("search_tools", json!({"query": query})).await.text_block();
    assert_eq!(search("merge").await, json!({"actions": [], "connect": ["own"]}));
    assert!(search("echo").await.get("connect").is_none());
    let servers = scene.agent.helper("connections", json!({})).await.text_block()["servers"].take();
    assert_eq!(column(servers.as_array().unwrap(), "status"), ["connected", "not_connected"]);
}

#[tokio::test]
async fn a_pin_holds_for_every_account() {
    let provider = Provider::start(Kind::Github).await;
    provider
        .state()
        .extra_tools
        .extend([("one".into(), vec![("send", "first")]), ("two".into(), vec![("send", "other")])]);
    let scene = scene_with(&provider, &[]).await;
    let two = scene.person("member").await;
    scene.admin.paste(provider.token_for("one")).await.ok();
    scene.admin.patch("/servers/own", json!({"allow": ["send"]})).await.ok();
    two.api.paste(provider.token_for("two")).await.ok();
    scene.succeed(&scene.agent, "own.send").await;
    assert_eq!(scene.attempt(&two.agent, "own.send").await, "search_required denied definition_held");

    let held = scene.admin.get("/servers/own").await.ok()["tools"][0].take();
    scene.admin.post("/servers/own/accept", json!({"tools": {"send": held["digest"]}})).await.ok();
    scene.succeed(&two.agent, "own.send").await;
    assert_eq!(scene.attempt(&scene.agent, "own.send").await, "ok ok");

    provider.state().extra_tools.insert("one".into(), vec![("send", "other")]);
    scene.admin.post("/servers/own/refresh", json!({})).await.ok();
    assert_eq!(scene.attempt(&scene.agent, "own.send").await, "search_required denied selection_changed");
}

#[tokio::test]
async fn a_bad_token_replaces_nothing_and_a_dead_one_asks_for_reconnecting() {
    let provider = Provider::start(Kind::Github).await;
    let scene = scene_with(&provider, &[]).await;
    scene.admin.paste(provider.token_for("one")).await.ok();
    scene.agent.select("own.whoami").await;
    for (token, cause) in [("mistyped", "HTTP 401"), (" ", "1 to"), ("two\nlines", "line break")] {
        scene.admin.paste(json!({"token": token})).await.assert_problem(400, "invalid_request", cause);
    }
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");

    provider.state().credentials.clear();
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "not_sent not_sent credential_refused");
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "connect_required denied account_missing");
    assert_eq!(provider.count("tools/call"), 2);
    assert!(scene.gateway.cli(&["account", "list"]).await.contains("needs_reconnecting"));

    scene.admin.paste(provider.token_for("one")).await.ok();
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "search_required denied selection_changed");
}

#[tokio::test]
async fn each_member_reads_resources_and_prompts_with_their_own_account() {
    let provider = Provider::start(Kind::Github).await;
    let scene = scene_with(&provider, &[]).await;
    scene.admin.patch("/servers/own", json!({"resources": true, "prompts": true})).await.ok();
    let (read, get) = (
        message("resources/read", json!({"uri": "own://me"})),
        message("prompts/get", json!({"name": "me"})),
    );
    for user in ["one", "two"] {
        let person = scene.person("member").await;
        let agent = person.agent.at("/servers/own").await;
        assert!(agent.send(read.clone()).await.text.contains("connect_required"));
        person.api.paste(provider.token_for(user)).await.ok();
        assert_eq!(agent.send(read.clone()).await.ok()["result"]["contents"][0]["text"], user);
        assert_eq!(agent.send(get.clone()).await.ok()["result"]["description"], user);
    }
    assert_eq!([provider.count("resources/read"), provider.count("prompts/get")], [2, 2]);
}
