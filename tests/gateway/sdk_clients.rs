//! The official SDK clients search and execute against MCP's reference server, through the gateway.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    eras::LEGACY,
    gateway::TestGateway,
    pair::Pair,
    peers::{self, EVERYTHING, HttpPeer},
    scene::Scene,
    upstream::{Behaviour, FixtureUpstream, MODERN, Tool},
    wait::within_deadline,
};

#[tokio::test]
async fn the_typescript_sdk_searches_and_executes() {
    assert_eq!(searches_and_executes(peers::node(&["typescript_client.js", "v1"])).await, None);
}

#[tokio::test]
async fn the_typescript_v2_client_negotiates_searches_and_executes() {
    assert!(searches_and_executes(peers::node(&["typescript_client.js", "v2"])).await.is_some());
}

#[tokio::test]
async fn the_python_sdk_searches_and_executes() {
    assert!(searches_and_executes(peers::python(&["python_client.py"])).await.is_some());
}

#[tokio::test]
async fn sdk_clients_of_both_eras_call_a_listed_tool_and_answer_its_question() {
    let typescript = |sdk| peers::node(&["typescript_client.js", sdk]);
    for (version, clients) in [
        (LEGACY, vec![typescript("v1")]),
        (MODERN, vec![typescript("v1"), typescript("v2"), peers::python(&["python_client.py"])]),
    ] {
        let scene = Scene::speaking(version, [Tool::new("ask").does(Behaviour::Elicit)]).await;
        for client in clients {
            let plan = json!([{"name": "fixture__ask", "arguments": {}}]);
            let Transcript { tools, calls, .. } = run(client, &scene.gateway, "/mcp/tools", plan).await;
            assert_eq!(tools, ["fixture__ask"]);
            assert!(
                calls[0].result["content"][0]["text"].as_str().unwrap().contains("caller"),
                "{}",
                calls[0].result
            );
        }
    }
}

#[tokio::test]
async fn sdk_clients_search_execute_and_answer_through_a_load_balancer() {
    let Pair { scene, .. } = &Pair::start().await;
    let upstream = FixtureUpstream::start([Tool::new("ask").does(Behaviour::Elicit)]).await;
    upstream.configure(|settings| settings.version = MODERN);
    scene.gateway.add_server("asking", &upstream).await;
    let typescript = |sdk| peers::node(&["typescript_client.js", sdk]);
    for client in [typescript("v1"), typescript("v2"), peers::python(&["python_client.py"])] {
        let plan = json!([
            {"name": "search_tools", "arguments": {"name": "asking.ask"}},
            {"name": "execute_tool", "arguments": {"name": "asking.ask", "arguments": {}}},
        ]);
        let result = &run(client, &scene.gateway, "/mcp", plan).await.calls[1].result;
        assert!(result["content"][0]["text"].as_str().unwrap().contains("caller"), "{result}");
    }
}

/// What a client printed.
#[derive(Deserialize)]
struct Transcript {
    tools: Vec<String>,
    calls: Vec<Call>,
    context: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    result: Value,
    progress: Vec<(f64, Option<f64>)>,
}

/// Returns the context handle, which only a client of 2026-07-28 is given.
async fn searches_and_executes(client: Command) -> Option<String> {
    let steps = [
        ("echo back a string", "echo", json!({"message": "héllo \"✓\""})),
        ("tiny logo image", "get-tiny-image", json!({})),
        ("get structured content", "get-structured-content", json!({"location": "Chicago"})),
        ("long running operation", "trigger-long-running-operation", json!({"duration": 0.3, "steps": 3})),
    ];
    let tools = steps.each_ref().map(|(_, tool, _)| *tool);
    let actions = tools.map(|tool| format!("everything.{tool}"));
    let (upstream, gateway) =
        tokio::join!(HttpPeer::start(EVERYTHING, "streamableHttp"), TestGateway::start());
    let server = json!({"name": "everything", "url": upstream.url, "projects": "all", "allow": tools});
    assert_eq!(gateway.admin().post("/servers", server).await.ok()["status"], "ready");

    let plan = steps.iter().zip(&actions).flat_map(|((query, _, arguments), action)| {
        [
            json!({"name": "search_tools", "arguments": {"query": query}}),
            json!({"name": "execute_tool", "arguments": {"name": action, "arguments": arguments}}),
        ]
    });
    let Transcript { tools: helpers, calls, context } = run(client, &gateway, "/mcp", plan.collect()).await;

    assert_eq!(helpers, ["search_tools", "execute_tool", "connections"]);
    for (search, action) in calls.iter().step_by(2).zip(&actions) {
        let found: Value =
            serde_json::from_str(search.result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(found["actions"][0]["name"], *action);
    }
    let [_, echo, _, image, _, structured, _, long] = calls.as_slice() else { panic!("calls are missing") };

    assert_eq!(echo.result["content"], json!([{"type": "text", "text": "Echo: héllo \"✓\""}]));

    let block = &image.result["content"][1];
    assert_eq!([&block["type"], &block["mimeType"]], ["image", "image/png"]);
    let png = BASE64_STANDARD.decode(block["data"].as_str().unwrap()).unwrap();
    assert!(png.starts_with(b"\x89PNG") && png.ends_with(b"IEND\xae\x42\x60\x82"));

    let weather = json!({"temperature": 36, "conditions": "Light rain / drizzle", "humidity": 82});
    assert_eq!(structured.result["structuredContent"], weather);

    assert_eq!(long.progress, [1.0, 2.0, 3.0].map(|step| (step, Some(3.0))));
    assert!(long.result["content"][0]["text"].as_str().unwrap().contains("completed"));

    let activity = gateway.admin().activity("").await;
    let rows: Vec<_> = activity.iter().rev().map(|row| json!([row["action"], row["status"]])).collect();
    assert_eq!(rows, actions.map(|action| json!([action, "ok"])));
    context
}

async fn run(mut client: Command, gateway: &TestGateway, path: &str, calls: Value) -> Transcript {
    let token = gateway.admin().issue(json!({"kind": "mcp"})).await.secret;
    client.env("MCP_URL", format!("{}{path}", gateway.url)).env("MCP_TOKEN", token);
    let output = within_deadline("the client", client.env("MCP_CALLS", calls.to_string()).output()).await;
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
