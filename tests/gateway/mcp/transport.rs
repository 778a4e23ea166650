//! Streamable HTTP and JSON-RPC: versions, forms of reply, batches and bad requests.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, execution, message},
    api::{HTTP, Reply},
    scene::Scene,
    upstream::{Behaviour, Tool},
};

fn events(reply: &Reply) -> Vec<Value> {
    assert_eq!(reply.header("content-type"), "text/event-stream");
    let data = reply.text.lines().filter_map(|line| line.strip_prefix("data:"));
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

#[tokio::test]
async fn a_client_gets_its_version_its_form_of_reply_and_its_progress() {
    let scene = Scene::of([Tool::new("work").does(Behaviour::Progress(2))]).await;
    let agent = &scene.agent;
    for (asked, agreed) in [
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let reply = agent.send(message("initialize", json!({"protocolVersion": asked}))).await;
        assert_eq!(reply.ok()["result"]["protocolVersion"], agreed);
    }
    let initialized = agent.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await;
    assert_eq!((initialized.status, &*initialized.text), (202, ""));
    assert_eq!(Reply::to(agent.request(Method::GET)).await.status, 405);

    agent.select("fixture.work").await;
    let call = async |accept: &str, meta: Value| {
        let params = json!({"name": "execute_tool", "arguments": {"name": "fixture.work"}, "_meta": meta});
        Reply::to(agent.request(Method::POST).header("accept", accept).body(message("tools/call", params)))
            .await
    };
    let answer = call("*/*", json!({})).await.ok();
    assert_eq!(answer["result"]["structuredContent"], json!({}));
    assert_eq!(call("application/json", json!({"progressToken": "mine"})).await.ok(), answer);
    assert_eq!(json!(events(&call("text/event-stream", json!({})).await)), json!([answer]));
    let step = |step| {
        let params = json!({"progressToken": "mine", "progress": step, "total": 2.0});
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
    };
    let streamed = call("application/json, text/event-stream", json!({"progressToken": "mine"})).await;
    assert_eq!(events(&streamed), [step(1), step(2), answer]);
}

#[tokio::test]
async fn a_batch_is_answered_in_order_or_refused_whole() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let agent = &scene.agent;
    agent.select("fixture.echo").await;
    let call = execution("fixture.echo", "{}");
    agent.send(format!("[{call},{{}}]")).await.assert_rpc_error(400, -32600, "JSON-RPC");
    agent.send(format!("[{}]", [&*call; 101].join(","))).await.assert_rpc_error(400, -32600, "100");
    let newer = agent.request(Method::POST).header("mcp-protocol-version", "2025-06-18");
    Reply::to(newer.body(format!("[{call}]"))).await.assert_rpc_error(400, -32600, "batches");
    assert!(scene.upstream.calls().is_empty());

    let rest = r#"{"jsonrpc":"2.0","method":"notifications/initialized"},{"jsonrpc":"2.0","id":"b","method":"absent"},{"jsonrpc":"2.0","id":3,"method":"ping"}"#;
    let reply = agent.send(format!("[{call},{rest}]")).await;
    assert_eq!(scene.ended("").await["request_id"], reply.header("x-request-id"));
    let answers = reply.ok();
    assert_eq!(answers[0]["result"]["structuredContent"], json!({}));
    assert_eq!((&answers[1]["id"], &answers[1]["error"]["code"]), (&json!("b"), &json!(-32601)));
    assert_eq!(answers.as_array().unwrap()[2..], [json!({"jsonrpc": "2.0", "id": 3, "result": {}})]);
    assert_eq!(scene.ended("").await["status"], "ok");
}

#[tokio::test]
async fn a_bad_request_sends_nothing() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let (agent, call) = (&scene.agent, execution("fixture.echo", "{}"));
    agent.select("fixture.echo").await;
    for (body, status, code, cause) in [
        (call[..call.len() - 1].to_owned(), 400, -32700, "not valid JSON"),
        ("[]".into(), 400, -32600, "batch"),
        (call.replace("2.0", "1.0"), 400, -32600, "JSON-RPC 2.0"),
        (call.replace(r#""id":1"#, r#""id":null"#), 400, -32600, "an id is"),
        (message("tools/call", "{}"), 200, -32602, "name"),
    ] {
        agent.send(body).await.assert_rpc_error(status, code, cause);
    }
    for (header, value, status) in [
        ("Origin", "https://other.example", 403),
        ("Host", "other.example", 403),
        ("Accept", "text/html", 406),
        ("MCP-Protocol-Version", "1999-01-01", 400),
        ("X-Session-Id", "two words", 400),
    ] {
        let reply = Reply::to(agent.request(Method::POST).header(header, value).body(call.clone())).await;
        assert!(reply.status == status && reply.text.contains(header), "{reply:?}");
    }
    let side_door = Agent { token: scene.admin.token.clone(), ..agent.clone() };
    for method in [Method::POST, Method::GET, Method::DELETE] {
        Reply::to(side_door.request(method.clone()).body(call.clone()))
            .await
            .assert_rpc_error(401, -32600, "kind mcp");
        let anonymous = Reply::to(HTTP.request(method, &agent.endpoint).body(call.clone())).await;
        assert_eq!(anonymous.status, 401);
        assert!(anonymous.header("www-authenticate").starts_with("Bearer resource_metadata="));
    }
    assert!(scene.upstream.calls().is_empty());
}
