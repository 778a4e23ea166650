//! Servers of either era: detection, the modern headers, resources and prompts.

use serde_json::{Value, json};
use toolgate::upstream::{Capabilities, check_mirrors};

use super::*;

fn methods(server: &FixtureUpstream) -> Vec<String> {
    server.requests().into_iter().map(|request| request.method).collect()
}

#[tokio::test]
async fn a_modern_server_is_detected_once_and_heard_when_its_tools_change() {
    let (server, client) = acting_in(MODERN, Behaviour::Echo).await;
    client.list_tools().await.unwrap();
    act(&client).await.unwrap();
    let mut changes = client.tool_changes();
    server.wait_for("subscriptions/listen", 1).await;
    server.change_tools([]);
    within_deadline("the change", changes.changed()).await.unwrap();
    client.close().await;
    assert_eq!(methods(&server), ["server/discover", "subscriptions/listen", "tools/list", "tools/call"]);
}

#[tokio::test]
async fn a_server_that_changes_its_era_is_followed_and_no_call_is_repeated() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| settings.stream_status = 405);
    client.list_tools().await.unwrap();
    for version in [MODERN, "2025-11-25"] {
        server.configure(|settings| settings.version = version);
        assert_fails(act(&client).await, (Outcome::NotSent, Cause::SessionRefused), "a new one");
        act(&client).await.unwrap();
        client.list_tools().await.unwrap();
    }
    assert_eq!(server.calls().len(), 4);
}

#[tokio::test]
async fn a_modern_call_whose_reply_is_lost_is_unknown_and_sent_once() {
    for behaviour in [Behaviour::Disconnect, Behaviour::BreakOff("text/event-stream"), Behaviour::Resume] {
        let (server, client) = acting_in(MODERN, behaviour).await;
        assert_fails(act(&client).await, (Outcome::Unknown, Cause::ConnectionLost), "lost");
        assert_eq!((server.calls().len(), server.received("GET").len()), (1, 0));
    }
}

#[tokio::test]
async fn annotated_arguments_travel_as_headers_too() {
    let (server, client) = acting_in(MODERN, Behaviour::Echo).await;
    let mirrored = |kind, name| json!({"type": kind, "x-mcp-header": name});
    let schema = json!({"properties": {
        "a": mirrored("string", "Plain"), "b": mirrored("string", "Odd"), "c": mirrored("boolean", "Null"),
        "d": {"properties": {"e": mirrored("integer", "Deep")}}, "f": mirrored("string", "Absent"),
    }});
    let arguments = r#"{"a":"x y","b":"a\r\nb","c":null,"d":{"e":12345678901234567890123}}"#;
    client.call_tool("act", raw(&schema.to_string()), raw(arguments), CallOptions::default()).await.unwrap();
    let headers = &server.calls()[0].headers;
    let sent = ["plain", "odd", "deep"].map(|name| headers[format!("mcp-param-{name}")].to_str().unwrap());
    assert_eq!(sent, ["x y", "=?base64?YQ0KYg==?=", "12345678901234567890123"]);
    assert_eq!(headers.keys().filter(|name| name.as_str().starts_with("mcp-param-")).count(), 3);
}

#[test]
fn annotations_are_valid_only_on_plain_properties_with_distinct_names() {
    let check = |schema: Value| check_mirrors(raw(&schema.to_string()));
    let good = json!({"type": "string", "x-mcp-header": "A"});
    check(json!({"properties": {"a": good, "x-mcp-header": {"default": good}}})).unwrap();
    for schema in [
        good.clone(),
        json!({"properties": {"a": good, "b": {"type": "string", "x-mcp-header": "a"}}}),
        json!({"properties": {"a": {"type": "number", "x-mcp-header": "A"}}}),
        json!({"properties": {"a": {"type": "string", "x-mcp-header": "A B"}}}),
        json!({"properties": {"a": {"items": good}}}),
        json!({"anyOf": [{"properties": {"a": good}}]}),
        json!({"$defs": {"a": good}}),
    ] {
        assert!(check(schema.clone()).is_err(), "{schema}");
    }
}

#[tokio::test]
async fn resources_and_prompts_are_asked_for_alike_in_both_eras() {
    for version in ERAS {
        let (server, client) = acting_in(version, Behaviour::Echo).await;
        assert_eq!(client.capabilities().await.unwrap(), Capabilities::ALL);
        for (method, params, expected) in [
            ("resources/list", "{ }", "fixture://note"),
            ("resources/read", r#"{"uri":"fixture://note","_meta":{"mine":1}}"#, "A note"),
            ("prompts/get", r#"{"name":"greet","arguments":{"name":"admin"}}"#, "Greet admin"),
        ] {
            let reply = client.request(method, raw(params), CallOptions::default()).await.unwrap();
            assert!(reply.result.get().contains(expected), "{reply:?}");
            assert!(!server.received(method)[0].body.contains("mine"));
        }
    }
}
