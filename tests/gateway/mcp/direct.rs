//! `/mcp/tools` and `/mcp/servers/{name}`: listings, names, streams, resources and prompts.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    agent::message,
    api::Reply,
    eras::{Events, LEGACY},
    scene::Scene,
    upstream::{MODERN, Tool},
};

const CHANGED: &str = "notifications/tools/list_changed";

#[tokio::test]
async fn listed_names_are_portable_and_reach_their_tools() {
    let mut names = ["a.b".into(), "a_b".into(), "get-item".into(), "x__y".into(), "z".repeat(100)];
    names.sort();
    let scene = Scene::of(names.iter().map(|name: &String| Tool::new(name))).await;
    let agent = scene.agent.at("/tools").await;
    let listing = agent.send(message("tools/list", "{}")).await.ok();
    for (index, name) in names.iter().enumerate() {
        let listed = listing["result"]["tools"][index]["name"].as_str().unwrap();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(listed.len() <= 64 && listed.bytes().all(is_allowed), "{listed}");
        assert_eq!(scene.outcome(&agent.helper(listed, json!({})).await).await, "ok ok");
        assert_eq!(scene.upstream.calls()[index].tool.as_ref(), Some(name));
    }
}

#[tokio::test]
async fn a_server_shows_its_allowed_definitions_as_sent_and_refuses_the_rest() {
    let definition = r#"{"z":1.10,"name":"echo","inputSchema":{"type":"object","required":["a"]},"outputSchema":{"type":"object"}}"#;
    let scene = Scene::of([Tool::defined(definition), Tool::new("secret")]).await;
    scene.change_server(json!({"allow": ["echo"]})).await;
    let agent = scene.agent.at("/servers/fixture").await;
    let listing = agent.send(message("tools/list", "{}")).await;
    assert!(listing.text.contains(&format!(r#"{{"tools":[{definition}]}}"#)), "{listing:?}");
    for (tool, expected) in [
        ("echo", "invalid_arguments denied invalid_arguments"),
        ("secret", "search_required denied action_not_allowed"),
        ("invented", "search_required denied unknown_action"),
    ] {
        assert_eq!(scene.outcome(&agent.helper(tool, json!({})).await).await, expected);
    }
    scene.change_server(json!({"projects": []})).await;
    assert_eq!(
        scene.outcome(&agent.helper("echo", json!({"a": 1})).await).await,
        "search_required denied no_project_access"
    );
    let discover = async |suffix| scene.agent.modern(suffix).ask("server/discover", json!({})).await;
    let (closed, missing) = (discover("/servers/fixture").await, discover("/servers/missing").await);
    assert_eq!((closed.status, closed.text), (404, missing.text));
    assert!(scene.upstream.calls().is_empty());
}

#[tokio::test]
async fn streams_report_the_callers_changes_and_end_with_the_token() {
    let scene = Scene::of([Tool::new("echo"), Tool::new("other")]).await;
    let member = scene.person("member").await;
    let mut legacy = member.agent.at("/servers/fixture").await.listen().await;
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let mut modern =
        Events::of(member.agent.modern("/tools").request("subscriptions/listen", filter.clone())).await;
    assert_eq!(modern.next().await["params"]["notifications"], filter["notifications"]);

    scene.change_server(json!({"allow": ["echo"]})).await;
    assert_eq!([&legacy.next().await["method"], &modern.next().await["method"]], [CHANGED; 2]);
    // This changes nothing that the member sees, so the next event is the end.
    scene.relist([Tool::new("echo"), Tool::new("unseen")]).await;
    scene.admin.delete(&format!("/members/{}", member.id)).await.ok();
    assert_eq!(legacy.next().await, Value::Null);
    assert_eq!(modern.next().await["result"]["resultType"], "complete");
    assert_eq!(modern.next().await, Value::Null);
}

#[tokio::test]
async fn streams_end_with_their_session_at_expiry_and_at_a_shutdown() {
    let mut scene = Scene::of([Tool::new("echo")]).await;
    let (closing, staying) = (scene.agent.at("/tools").await, scene.agent.at("/tools").await);
    let (mut closed, mut open) = (closing.listen().await, staying.listen().await);
    assert_eq!(Reply::to(closing.request(Method::DELETE)).await.status, 204);
    assert_eq!(closed.next().await, Value::Null);

    let expires_at = toolgate_events::now() + std::time::Duration::from_secs(4);
    let mut brief = scene.agent.modern("");
    brief.token = scene.admin.issue(json!({"kind": "mcp", "expires_at": expires_at})).await.secret;
    let mut expiring = Events::of(brief.request("subscriptions/listen", json!({"notifications": {}}))).await;
    expiring.next().await;
    assert!(expiring.next().await["result"].is_object() && toolgate_events::now() >= expires_at);

    scene.relist([Tool::new("new")]).await;
    assert_eq!(open.next().await["method"], CHANGED);
    scene.gateway.stop().await;
    assert_eq!(open.next().await, Value::Null);
}

#[tokio::test]
async fn resources_and_prompts_are_each_off_until_allowed_and_reads_are_recorded() {
    for version in [LEGACY, MODERN] {
        let scene = Scene::speaking(version, [Tool::new("echo")]).await;
        let (client, agent) =
            (scene.agent.modern("/servers/fixture"), scene.agent.at("/servers/fixture").await);
        let note = async || client.ask("resources/read", json!({"uri": "fixture://note"})).await;
        let greeting = async || agent.send(message("prompts/get", json!({"name": "greet"}))).await.ok();
        let completion = json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "name", "value": ""}});
        assert_eq!(note().await.status, 404);
        assert_eq!(client.ask("resources/list", json!({})).await.status, 404);

        scene.gateway.cli(&["server", "update", "fixture", "--resources"]).await;
        let declared = client.ask("server/discover", json!({})).await.ok()["result"]["capabilities"].take();
        assert!(declared["resources"].is_object() && declared["prompts"].is_null(), "{declared}");
        assert_eq!(note().await.ok()["result"]["contents"][0]["text"], "A note");
        assert_eq!(greeting().await["error"]["code"], -32601);
        assert_eq!(client.ask("completion/complete", completion.clone()).await.status, 404);

        scene.gateway.cli(&["server", "update", "fixture", "--resources=false", "--prompts"]).await;
        assert_eq!(note().await.status, 404);
        assert_eq!(greeting().await["result"]["messages"][0]["content"]["text"], "Greet everyone");
        assert_eq!(
            client.ask("completion/complete", completion).await.ok()["result"]["completion"]["values"][0],
            "admin"
        );

        let (ok, denied) = (json!(["ok", null]), json!(["denied", "action_not_allowed"]));
        assert_eq!(scene.outcomes("kind=resource").await, json!([denied, ok, denied]));
        assert_eq!(scene.outcomes("kind=prompt").await, json!([ok, denied]));
        assert_eq!(scene.outcomes("kind=tool").await, json!([]));
        assert_eq!(
            [scene.upstream.received("resources/read").len(), scene.upstream.received("prompts/get").len()],
            [1, 1]
        );
    }
}
