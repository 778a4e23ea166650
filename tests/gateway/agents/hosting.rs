//! The host's routes, its token and its ring, around a Rust handler.

use toolgate::agent::{Handler, Tool};

use super::{
    hosted::{Hosted, TOKEN},
    *,
};
use crate::support::{
    agent::{Agent as Client, tool_call},
    api::{HTTP, Reply},
    checks::column,
    wait::until,
};

async fn act(request: Value) -> anyhow::Result<Value> {
    match request["do"].as_str() {
        Some("fail") => anyhow::bail!("private words"),
        Some("panic") => panic!("private words"),
        Some("hang") => std::future::pending().await,
        _ => Ok(request),
    }
}

fn acting() -> Handler {
    Handler::new(act).with_tools([Tool::local("act", "Acts", json!({"type": "object"}), act)]).unwrap()
}

#[tokio::test]
async fn every_route_needs_the_token() {
    let hosted = Hosted::rust(acting(), &[]).await;
    for (method, path) in [("POST", "/invoke"), ("POST", "/mcp"), ("GET", "/mcp"), ("GET", "/invocations")] {
        for header in [None, Some("Bearer "), Some("Bearer invoke-secre"), Some("Basic invoke-secret")] {
            let request = HTTP.request(method.parse().unwrap(), format!("{}{path}", hosted.url)).body("{}");
            let request =
                header.into_iter().fold(request, |request, value| request.header("authorization", value));
            Reply::to(request).await.assert_problem(401, "unauthorized", "Bearer");
        }
    }
    assert!(hosted.invocations().await.is_empty());
}

#[tokio::test]
async fn each_invocation_has_an_id_and_enters_the_ring_and_a_failure_tells_nothing() {
    let hosted = Hosted::rust(acting(), &[("AGENT_INVOKE_TIMEOUT", "2s")]).await;
    let first = hosted.invoke(json!({"n": "private words"})).await;
    assert_eq!(first.ok(), json!({"n": "private words"}));
    let mut ids = vec![first.header("x-invocation-id").to_owned()];
    for (request, status, code) in [
        (r#"{"do":"fail"}"#, 500, "handler_failed"),
        (r#"{"do":"panic"}"#, 500, "handler_failed"),
        (r#"{"do":"hang"}"#, 504, "timeout"),
        ("[]", 400, "invalid_request"),
        ("{", 400, "malformed_json"),
    ] {
        let reply = hosted.invoke(request).await;
        reply.assert_problem(status, code, "");
        assert_eq!(reply.json()["invocation_id"], reply.header("x-invocation-id"));
        assert!(!reply.text.contains("private"), "{reply:?}");
        ids.insert(0, reply.header("x-invocation-id").into());
    }
    for (tool, action) in [("act", "nothing"), ("act", "fail"), ("invented", "nothing")] {
        ids.insert(0, hosted.call(tool, json!({"do": action})).await.header("x-invocation-id").into());
    }
    hosted.mcp("tools/list", json!({})).await.ok();

    let ring = hosted.invocations().await;
    assert_eq!(column(&ring, "id"), ids);
    assert_eq!(column(&ring, "kind"), [vec!["tool_call"; 3], vec!["invoke"; 6]].concat());
    assert_eq!(column(&ring, "status").join(" "), "error error ok error error timeout error error ok");
    assert!(ring[5]["latency_ms"].as_u64().unwrap() >= 2000);
    let fields: Vec<_> = ring[0].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["id", "kind", "latency_ms", "status", "timestamp"]);
}

#[tokio::test]
async fn the_ring_keeps_the_last_200_or_as_many_as_are_asked_for() {
    for (setting, size) in [("", 200), ("3", 3)] {
        let hosted = Hosted::rust(acting(), &[("AGENT_INVOCATION_LOG_SIZE", setting)]).await;
        let mut ids = Vec::new();
        for _ in 0..size + 2 {
            ids.insert(0, hosted.invoke("{}").await.header("x-invocation-id").to_owned());
        }
        assert_eq!(column(&hosted.invocations().await, "id"), ids[..size]);
    }
}

#[tokio::test]
async fn tools_are_served_with_or_without_a_handshake() {
    let hosted = Hosted::rust(acting(), &[]).await;
    let schema = json!({"type": "object", "properties": {}});
    let listed = json!([{"name": "act", "description": "Acts", "inputSchema": schema}]);
    assert_eq!(hosted.mcp("tools/list", json!({})).await.ok()["result"]["tools"], listed);
    assert_eq!(
        hosted.call("act", json!({"n": 1})).await.ok()["result"]["structuredContent"],
        json!({"n": 1})
    );
    assert_eq!(hosted.call("act", json!({"do": "panic"})).await.verdict(), "error");
    hosted.call("invented", json!({})).await.assert_rpc_error(200, -32602, "no tool named invented");
    assert_eq!(hosted.mcp("ping", json!({})).await.ok()["result"], json!({}));
    let welcome = hosted.mcp("initialize", json!({"protocolVersion": "2025-06-18"})).await.ok();
    assert_eq!(welcome["result"]["capabilities"], json!({"tools": {}}));
}

#[tokio::test]
async fn a_request_that_does_not_fit_the_handlers_type_is_refused_by_field() {
    let sum = |terms: std::collections::HashMap<String, u8>| Ok(terms.into_values().sum::<u8>());
    let hosted = Hosted::rust(Handler::blocking(sum), &[]).await;
    assert_eq!(hosted.invoke(json!({"a": 1, "b": 2})).await.ok(), 3);
    hosted.invoke(json!({"b": "two"})).await.assert_problem(400, "invalid_request", "b: invalid type");
}

#[tokio::test]
async fn a_client_with_a_session_can_cancel_its_call() {
    let hosted = Hosted::rust(acting(), &[]).await;
    let client = Client::connect(&hosted.url, TOKEN).await;
    let cancel = async {
        until("the call to begin", async || !hosted.invocations().await.is_empty()).await;
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
        client.send(notice.to_string()).await
    };
    tokio::join!(client.helper("act", json!({"do": "hang"})), cancel);
    assert_eq!(column(&hosted.invocations().await, "status"), ["cancelled"]);
}

#[tokio::test]
async fn a_call_that_finds_no_room_has_an_id_and_enters_the_ring() {
    let hosted = Hosted::rust(acting(), &[("AGENT_INVOCATION_LOG_SIZE", "2000")]).await;
    let batch = format!("[{}]", vec![tool_call("act", json!({"do": "hang"})); 100].join(","));
    for _ in 0..10 {
        tokio::spawn(hosted.post("/mcp").body(batch.clone()).send());
    }
    until("the calls to begin", async || hosted.invocations().await.len() == 1000).await;
    let refused = hosted.call("act", json!({})).await;
    refused.assert_rpc_error(503, -32603, "nothing was sent");
    let newest = &hosted.invocations().await[0];
    assert_eq!(
        (&newest["id"], &newest["status"]),
        (&json!(refused.header("x-invocation-id")), &json!("error"))
    );
}
