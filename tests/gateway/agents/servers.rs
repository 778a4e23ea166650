//! `AGENT_MCP_SERVERS`, and listing and calling tools.

use super::*;
use crate::support::{
    checks::column,
    peers::{EVERYTHING, HttpPeer},
    upstream::MODERN,
};

fn with_servers(servers: Value) -> Agent {
    let servers = servers.to_string();
    agent(environment(&[
        ("AGENT_MCP_SERVERS", &servers),
        ("ALLOW_INSECURE_MCP", "true"),
        ("KEY", "s3cret\n"),
    ]))
}

#[test]
fn a_wrong_setting_is_named_and_no_token_is_repeated() {
    let url = "https://tools.example/mcp";
    for (servers, cause) in [
        (json!("s3cret"), "expected an array"),
        (json!([{"name": "a", "url": url, "token": "s3cret"}]), "name its variable in token_env"),
        (json!([{"name": "a", "url": url, "token_env": "UNSET"}]), "UNSET is not set"),
        (json!([{"name": "a", "url": "http://127.0.0.1/mcp"}]), "ALLOW_INSECURE_MCP=true"),
        (json!([{"name": "a", "url": url, "transport": "stdio"}]), "streamable-http or sse"),
        (json!([{"name": "a", "url": url}, {"name": "a", "url": url}]), "two are named a"),
        (json!([{"name": "a", "url": url}, {"name": "b"}]), "server 2: url is missing"),
    ] {
        let mut variables = Variables::new(environment(&[("AGENT_MCP_SERVERS", &servers.to_string())]));
        let error = Agent::new(&mut variables).err().unwrap().to_string();
        assert!(error.starts_with("AGENT_MCP_SERVERS: ") && !error.contains("s3cret"), "{error}");
        assert_holds(error, cause);
    }
}

#[tokio::test]
async fn tools_of_every_era_are_listed_and_called_and_a_dead_server_hides_none() {
    let refusing = Served::new("refuse").does(Behaviour::tool_error("no such city"));
    let (old, new) =
        (FixtureUpstream::start([Served::new("echo")]).await, FixtureUpstream::start([refusing]).await);
    let dead = FixtureUpstream::start([Served::new("lost")]).await;
    dead.stop().await;
    old.configure(|settings| settings.required_header = Some(("authorization", "Bearer s3cret".into())));
    new.configure(|settings| settings.version = MODERN);
    let agent = with_servers(json!([
        {"name": "dead", "url": dead.url()},
        {"name": "old", "url": old.url(), "token_env": "KEY"},
        {"name": "new", "url": new.url(), "transport": "streamable-http"},
    ]));

    let tools = json!(agent.list_all_tools().await);
    let schema = json!({"type": "object"});
    assert_eq!(
        tools[0],
        json!({"name": "echo", "description": "The echo tool", "input_schema": schema, "server": "old"})
    );
    assert_eq!(column(tools.as_array().unwrap(), "server"), ["old", "new"]);
    assert_holds(agent.list_tools("dead").await.err().unwrap(), "dead: the connection was refused");
    assert_holds(agent.list_tools("other").await.err().unwrap(), r#"it has ["dead", "old", "new"]"#);

    let call = async |server, tool| json!(agent.call_tool(server, tool, json!({"n": 1})).await.unwrap());
    let echoed = json!({"text": r#"{"n":1}"#, "structured": {"n": 1}, "is_error": false});
    assert_eq!(call("old", "echo").await, echoed);
    assert_eq!(
        call("new", "refuse").await,
        json!({"text": "no such city", "structured": null, "is_error": true})
    );
    assert_holds(&call("dead", "lost").await["text"], "not sent");
    assert_holds(agent.call_tool("old", "echo", [1]).await.unwrap_err(), "a JSON object");
    assert!(new.requests().iter().all(|request| !request.headers.contains_key("authorization")));

    old.forget_sessions();
    assert_eq!(call("old", "echo").await, echoed);
}

#[tokio::test]
async fn a_legacy_server_is_reached_over_sse() {
    let server = HttpPeer::start(EVERYTHING, "sse").await;
    let agent = with_servers(json!([{"name": "sse", "url": server.url, "transport": "sse"}]));
    assert!(agent.list_tools("sse").await.unwrap().iter().any(|tool| tool.name == "echo"));
    assert_eq!(agent.call_tool("sse", "echo", json!({"message": "hi"})).await.unwrap().text, "Echo: hi");
}

#[tokio::test]
async fn the_transport_decides_how_a_server_is_first_asked() {
    for (transport, begins_with_get) in [(None, false), (Some("sse"), true)] {
        let upstream = FixtureUpstream::start([Served::new("echo")]).await;
        let agent = with_servers(json!([{"name": "a", "url": upstream.url(), "transport": transport}]));
        // The fixture speaks only streamable HTTP.
        assert_eq!(agent.list_tools("a").await.is_err(), begins_with_get, "{transport:?}");
        assert_eq!(upstream.requests()[0].method == "GET", begins_with_get, "{transport:?}");
    }
}

#[test]
fn the_blocking_forms_work_outside_a_runtime_and_inside_any() {
    let peers = tokio::runtime::Runtime::new().unwrap();
    let upstream = peers.block_on(FixtureUpstream::start([Served::new("echo")]));
    let model = peers.block_on(FixtureProvider::start([]));
    let agent = agent(settings(only(&upstream), &model, &[]));
    let inner = agent.clone();
    let nested = toolgate::agent::Tool::local("nested", "", json!({}), move |_: Value| {
        std::future::ready(
            inner.blocking().call_tool("fixture", "echo", json!({"deep": 1})).map_err(Into::into),
        )
    });
    let check = || {
        let blocking = agent.blocking();
        assert_eq!((blocking.list_tools("fixture").unwrap().len(), blocking.list_all_tools().len()), (1, 1));
        assert_eq!(blocking.call_tool("fixture", "echo", json!({})).unwrap().text, "{}");
        model.then(Turn::calls(&[("nested", "{}"); 8]));
        let run = blocking.run_agent("Hi", std::slice::from_ref(&nested), 1).unwrap();
        assert_eq!(
            (&*run.steps[0].tool_calls[7].result.text, &*run.output),
            (r#"{"deep":1}"#, "Hello there")
        );
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { check() });
    peers.block_on(async { check() });
    check();
    assert_eq!(upstream.received("initialize").len(), 1);
}
