//! What an HTTP+SSE server cannot make the gateway do.

use axum::{Router, routing::get};
use tokio::net::TcpListener;

use super::*;
use crate::support::{agent::message, upstream::FixtureUpstream, wait::within_deadline};

#[tokio::test]
async fn an_endpoint_on_another_origin_is_sent_nothing() {
    let (gateway, elsewhere) = (gateway().await, FixtureUpstream::start([]).await);
    let stream =
        ([("content-type", "text/event-stream")], format!("event: endpoint\ndata: {}\n\n", elsewhere.url()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/sse", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/sse", get(stream))).into_future());
    for transport in ["sse", "streamable-http"] {
        let added = add(&gateway, transport, json!({"url": url, "transport": transport})).await;
        assert!(added["error"].to_string().contains("another origin"), "{added}");
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_call_whose_stream_breaks_is_unknown_and_the_next_is_not_sent() {
    let (gateway, server) = tokio::join!(gateway(), HttpPeer::start(EVERYTHING, "sse"));
    add(&gateway, "sse", json!({"url": server.url, "transport": "sse"})).await;
    let (agent, action) = (gateway.agent().await, "sse.trigger-long-running-operation");
    agent.select(action).await;
    let call = json!({"name": action, "arguments": {"duration": 60, "steps": 600}});
    let params = json!({"name": "execute_tool", "arguments": call, "_meta": {"progressToken": 1}});
    let request = agent.request(reqwest::Method::POST).header("accept", "text/event-stream");
    let mut reply = request.body(message("tools/call", params)).send().await.unwrap();
    let first = within_deadline("progress", reply.chunk()).await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&first).contains("notifications/progress"));
    drop(server);
    assert!(within_deadline("the reply", reply.text()).await.unwrap().contains("outcome_unknown"));
    assert_eq!(agent.execute(action, json!({})).await.verdict(), "not_sent");
}
