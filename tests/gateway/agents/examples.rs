//! The two examples: each consumes the other's tool, and each runs through a gateway.

#[expect(dead_code, reason = "its `main` takes a fixed port, so the tests host its handler themselves")]
#[path = "../../../examples/agent.rs"]
mod rust;

use super::{
    hosted::{Hosted, TOKEN},
    *,
};
use crate::support::{checks::column, gateway::TestGateway};

pub const PYTHON: &str = include_str!("../../../examples/handler.py");

async fn example(language: &str, environment: Environment) -> Hosted {
    match language {
        "python" => Hosted::python(PYTHON, environment).await,
        _ => Hosted::rust(rust::handler(agent(environment)).unwrap(), &[]).await,
    }
}

#[tokio::test]
async fn each_example_consumes_the_others_tool() {
    for (consumer, server) in [("python", "rust"), ("rust", "python")] {
        let calls = [("peer__count_words", r#"{"text":"a b c"}"#), ("local__count_words", r#"{"text":"a"}"#)];
        let model = FixtureProvider::start([Turn::calls(&calls), Turn::says("Four")]).await;
        let peer = example(server, Vec::new()).await;
        let servers = json!([{"name": "peer", "url": format!("{}/mcp", peer.url), "token_env": "PEER"}]);
        let hosted = example(consumer, settings(servers, &model, &[("PEER", TOKEN)])).await;
        assert_eq!(hosted.invoke(json!({"message": "Count"})).await.ok()["output"], "Four");
        assert_eq!(answers(&model, 1), [r#"{"words":3}"#, r#"{"words":1}"#]);
        assert_eq!(column(&peer.invocations().await, "kind"), ["tool_call"]);
    }
}

#[tokio::test]
async fn a_run_through_the_gateway_searches_then_executes_and_is_one_session() {
    let (gateway, model) = tokio::join!(TestGateway::start(), FixtureProvider::start([]));
    let upstream = FixtureUpstream::start([Served::new("echo")]).await;
    gateway.add_server("fixture", &upstream).await;
    gateway.add_provider(&model).await;
    let (token, key) = (gateway.agent().await.token, gateway.model_key(json!({})).await.secret);
    let servers = json!([{"name": "gateway", "url": format!("{}/mcp", gateway.url), "token_env": "GATEWAY"}]);
    let base = format!("{}/v1", gateway.url);
    let further = [("GATEWAY", &*token), ("OPENAI_BASE_URL", &base), ("OPENAI_API_KEY", &key)];
    for language in ["python", "rust"] {
        model.then(Turn::calls(&[("search_tools", r#"{"query":"echo"}"#)]));
        model.then(Turn::calls(&[("execute_tool", r#"{"name":"fixture.echo","arguments":{"n":1}}"#)]));
        let hosted = example(language, settings(servers.clone(), &model, &further)).await;
        let reply = hosted.invoke(json!({"message": "Echo"})).await;
        assert_eq!(reply.ok()["steps"][1]["tool_calls"][0]["result"]["structured"], json!({"n": 1}));
        let steps = gateway.admin().activity(&format!("session={}", reply.header("x-invocation-id"))).await;
        assert_eq!(column(&steps, "kind"), ["model", "tool", "model", "model"]);
    }
}
