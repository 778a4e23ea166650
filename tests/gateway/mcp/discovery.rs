//! The three helpers, and what a search says.

use serde_json::json;

use crate::support::{
    agent::message,
    checks::{column, described},
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
};

#[tokio::test]
async fn a_search_gives_what_was_asked_for_and_nothing_else() {
    let schema = json!({"type": "object", "properties": {"zone": {"type": "string", "description": "z".repeat(4000)}}});
    let large =
        |name| Tool::defined(json!({"name": name, "description": "Deploy it", "inputSchema": schema}));
    let small = [("send_mail", "Send mail"), ("open_door", "Open it"), ("shut_door", "Shut it")];
    let tools = small
        .map(|(name, text)| described(name, text))
        .into_iter()
        .chain(["deploy_a", "deploy_b"].map(large));
    let scene = Scene::of(tools).await;
    let agent = &scene.agent;

    let helpers = agent.send(message("tools/list", "{}")).await.ok();
    assert_eq!(
        column(helpers["result"]["tools"].as_array().unwrap(), "name"),
        ["search_tools", "execute_tool", "connections"]
    );
    let text = r#"{"actions":[{"name":"fixture.send_mail","description":"Send mail","parameters":{"type":"object"}}]}"#;
    let one = agent.helper("search_tools", json!({"query": "send mail"})).await.ok();
    assert_eq!(one["result"], json!({"content": [{"type": "text", "text": text}]}));
    for (query, parameters) in [("door", json!({"type": "object"})), ("deploy", json!(null))] {
        let found = agent.search(json!({"query": query})).await;
        assert_eq!(found.iter().map(|action| &action["parameters"]).collect::<Vec<_>>(), [&parameters; 2]);
    }
    assert_eq!(agent.search(json!({"name": "fixture.deploy_a"})).await[0]["parameters"], schema);
    assert!(agent.search(json!({"query": "bake bread"})).await.is_empty());
    assert_eq!(
        agent.helper("connections", json!({"server": "fixture"})).await.text_block(),
        json!({"servers": [{"name": "fixture", "status": "connected", "actions": 5}]})
    );

    for (arguments, cause) in [
        (json!({}), "query or a name"),
        (json!({"query": "mail", "page": 2}), "page"),
        (json!({"query": "mail", "server": "absent"}), "[fixture]"),
        (json!({"query": "x".repeat(9000)}), "8192"),
    ] {
        agent.helper("search_tools", arguments).await.assert_refusal("invalid_arguments", cause);
    }
    agent.helper("fixture.send_mail", json!({})).await.assert_rpc_error(200, -32602, "execute_tool");
    for opaque in ["send_mail", "fixture__send_mail", ""] {
        assert_eq!(scene.attempt(agent, opaque).await, "search_required denied unknown_action");
    }
    assert!(scene.upstream.calls().is_empty());
}

#[tokio::test]
async fn forbidden_and_removed_tools_take_no_place_in_a_search() {
    let better = (0..10).map(|number| described(&format!("invoice_{number}"), "Invoice"));
    let scene =
        Scene::of(better.chain([described("archive", "Put away a letter, a note or an invoice")])).await;
    let search = async || column(&scene.agent.search(json!({"query": "invoice"})).await, "name");
    assert!(search().await[0].starts_with("fixture.invoice_"));
    scene.change_server(json!({"allow": ["archive"]})).await;
    assert_eq!(search().await, ["fixture.archive"]);
    scene.relist([]).await;
    assert!(search().await.is_empty());
}

#[tokio::test]
async fn odd_names_and_shared_names_reach_their_own_tool() {
    let long = "n".repeat(100);
    let names = ["get-item", "a.b", "x__y", &long, "search"];
    let (scene, other) =
        (Scene::of(names.map(Tool::new)).await, FixtureUpstream::start([Tool::new("search")]).await);
    scene.gateway.add_server("other", &other).await;
    for name in names {
        scene.succeed(&scene.agent, &format!("fixture.{name}")).await;
    }
    scene.succeed(&scene.agent, "other.search").await;
    assert_eq!(scene.upstream.calls().into_iter().filter_map(|call| call.tool).collect::<Vec<_>>(), names);
    assert_eq!(other.calls().len(), 1);
}
