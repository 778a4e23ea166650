//! A failed call is sent once at most, and is `not_sent` only when that is proven.

use super::*;
use Outcome::{Error, NotSent, Unknown};

#[tokio::test]
async fn a_result_with_is_error_is_an_error() {
    let (_server, client) = acting(Behaviour::tool_error("no such issue")).await;
    assert!(act(&client).await.unwrap().is_error);
}

#[tokio::test]
async fn the_upstreams_own_words_are_for_the_caller_only() {
    let (_server, client) = acting(Behaviour::RpcError { code: -32602, message: "secret".into() }).await;
    let error = assert_fails(act(&client).await, (Error, Cause::RpcError), "-32602");
    assert_eq!(error.rpc_error().unwrap().get(), r#"{"code":-32602,"message":"secret"}"#);
}

#[tokio::test]
async fn each_failure_has_its_outcome_after_one_request() {
    let json = |status, body| Behaviour::http(status, "application/json", body);
    let sse = |body| Behaviour::http(200, "text/event-stream", body);
    let with = |status, name, value: &str| Behaviour::Http {
        status,
        headers: vec![(name, value.into())],
        body: "secret".repeat(9),
    };
    let error = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"secret"}}"#;
    let (lost, bad) = ((Unknown, Cause::ConnectionLost), (Unknown, Cause::BadReply));
    let cases = [
        (Behaviour::Disconnect, lost, "lost"),
        (Behaviour::BreakOff("application/json"), lost, "lost"),
        (Behaviour::BreakOff("text/event-stream"), lost, "lost"),
        (sse("data: {\"id\":$ID,\"res"), lost, "lost"),
        (sse("data: secret\n\n"), bad, "not a JSON-RPC message"),
        (Behaviour::http(200, "text/html", "<p>secret"), bad, "not a JSON-RPC message"),
        (with(200, "content-encoding", "gzip"), bad, "decompressed"),
        (json(202, ""), bad, "not a JSON-RPC message"),
        (json(200, r#"{"id":0,"result":{}}"#), bad, "does not answer"),
        (json(200, r#"{"id":$ID,"result":{},"error":{"code":1}}"#), bad, "not a JSON-RPC message"),
        (json(200, r#"{"id":$ID,"result":[false]}"#), bad, "not an MCP result"),
        (json(200, r#"{"id":$ID,"result":{"isError":true,"isError":false}}"#), bad, "not an MCP result"),
        (json(500, error), bad, "HTTP 500"),
        (json(503, "secret"), bad, "HTTP 503"),
        (json(400, "secret"), bad, "HTTP 400"),
        (with(303, "location", "/mcp/"), bad, "HTTP 303"),
        (json(400, error), (Error, Cause::RpcError), "-32603"),
        (with(307, "location", "/mcp/"), (NotSent, Cause::RequestRefused), "final address"),
        (json(401, "secret"), (NotSent, Cause::CredentialRefused), "HTTP 401"),
        (json(413, "secret"), (NotSent, Cause::RequestRefused), "HTTP 413"),
        (json(429, "secret"), (NotSent, Cause::RequestRefused), "HTTP 429"),
    ];
    let (server, client) = acting(Behaviour::Echo).await;
    for (earlier, (behaviour, verdict, words)) in cases.into_iter().enumerate() {
        server.change_tools([Tool::new("act").does(behaviour)]);
        assert_fails(act(&client).await, verdict, words);
        assert_eq!(server.calls().len(), earlier + 1, "{words}");
    }
    assert_eq!(server.received("initialize").len(), 1);
}

#[tokio::test]
async fn a_server_that_dies_during_a_call_leaves_it_unknown_and_the_next_not_sent() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.hold("act");
    let (call, ()) = tokio::join!(act(&client), async {
        server.wait_for("tools/call", 1).await;
        server.stop().await;
    });
    assert_fails(call, (Unknown, Cause::ConnectionLost), "lost");
    let client = connect(&server.url(), LIMITS);
    assert_fails(act(&client).await, (NotSent, Cause::Unreachable), "the connection was refused");
}

#[tokio::test]
async fn a_call_that_times_out_is_unknown() {
    let limits = UpstreamLimits { call_timeout: Duration::from_secs(1), ..LIMITS };
    let (server, client) = acting_within(Behaviour::Echo, limits).await;
    client.list_tools().await.unwrap();
    server.hold("act");
    assert_fails(act(&client).await, (Unknown, Cause::TimedOut), "within 1s");
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn https_to_a_plain_port_names_tls() {
    let server = FixtureUpstream::start([]).await;
    let client = connect(&server.url().replace("http:", "https:"), LIMITS);
    assert_fails(act(&client).await, (NotSent, Cause::Unreachable), "TLS");
}

#[tokio::test]
async fn a_refused_credential_stops_at_the_handshake() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| settings.required_header = Some(("authorization", "Bearer other".into())));
    assert_fails(act(&client).await, (NotSent, Cause::CredentialRefused), "HTTP 401");
    assert!(server.calls().is_empty());
    server.configure(|settings| settings.required_header = Some(("authorization", "Bearer secret".into())));
    act(&client).await.unwrap();
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let (server, client) = acting(Behaviour::Echo).await;
    let other = FixtureUpstream::start([]).await;
    server.configure(|settings| settings.redirect = Some((307, other.url())));
    assert_fails(act(&client).await, (NotSent, Cause::RequestRefused), "set the URL to the final address");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn the_handshake_follows_a_redirect_within_the_origin_but_not_a_loop() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| settings.redirect = Some((308, "/mcp".into())));
    assert_fails(act(&client).await, (NotSent, Cause::RequestRefused), "HTTP 308");
    server.configure(|settings| settings.redirect = Some((307, "/mcp/".into())));
    act(&client).await.unwrap();
    assert_eq!(server.calls().iter().map(|call| &call.path_and_query).collect::<Vec<_>>(), ["/mcp/"]);
}

/// Proxies are read from the environment, so another test is run in a process that has one.
#[tokio::test]
async fn a_loopback_upstream_is_reached_without_the_environments_proxy() {
    let proxy = FixtureUpstream::start([]).await;
    let run = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "upstream_client::failures::a_result_with_is_error_is_an_error"])
        .env("HTTP_PROXY", proxy.url())
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .output();
    let report = String::from_utf8(run.await.unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    assert!(proxy.requests().is_empty());
}
