//! The loop, driven by a scripted model.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::Notify;
use toolgate::agent::{Tool, Transcript};

use super::*;
use crate::support::{checks::column, wait::within_deadline};

fn local(name: &str, function: fn(Value) -> anyhow::Result<Value>) -> Tool {
    Tool::local_blocking(name, "A local tool", json!({}), function)
}

#[tokio::test]
async fn the_model_uses_remote_and_local_tools_until_it_stops_and_a_run_is_one_session() {
    let upstream = FixtureUpstream::start([Served::new("echo")]).await;
    let exact = r#"{"z":12345678901234567890123,"a":1.10}"#;
    let script = [Turn::calls(&[("echo", exact)]), Turn::calls(&[("greet", "")]), Turn::says("Done")];
    let model = FixtureProvider::start(script).await;
    let agent = agent(settings(only(&upstream), &model, &[]));
    let mut tools = agent.list_all_tools().await;
    tools.push(local("greet", |_| Ok(json!("hello"))));

    let run = agent.run_agent(Transcript::from("Go").with_system("Be brief"), &tools, 5).await.unwrap();
    let result = json!({"text": "hello", "structured": null, "is_error": false});
    let greeted = json!({"id": "call_0", "name": "greet", "server": null, "arguments": {}, "result": result});
    assert_eq!((&*run.output, run.steps.len()), ("Done", 3));
    assert_eq!(json!(run.steps[1]), json!({"content": null, "tool_calls": [greeted]}));
    assert_eq!(answers(&model, 2), [exact, "hello"]);

    let requests = model.requests();
    let (first, parameters) = (requests[0].json(), json!({"type": "object", "properties": {}}));
    let function = json!({"name": "echo", "description": "The echo tool", "parameters": parameters});
    assert_eq!(first["tools"][0], json!({"type": "function", "function": function}));
    assert_eq!(column(first["messages"].as_array().unwrap(), "content"), ["Be brief", "Go"]);
    assert_eq!((&*requests[0].path_and_query, &first["model"]), ("/v1/chat/completions", &json!(MODEL)));
    assert_eq!(requests[0].headers["authorization"], "Bearer model-secret");

    let session = upstream.calls()[0].headers["x-session-id"].clone();
    assert!(requests.iter().all(|request| request.headers["x-session-id"] == session));
    agent.run_agent("Again", &tools, 5).await.unwrap();
    assert_ne!(model.requests()[3].headers["x-session-id"], session);
}

#[tokio::test]
async fn the_cap_is_max_steps_rounds_with_tools_and_then_exactly_one_without() {
    for max_steps in [0, 3] {
        let upstream = FixtureUpstream::start([Served::new("echo")]).await;
        let Turn::Message(mut insistent, _) = Turn::calls(&[("echo", "{}")]) else { unreachable!() };
        insistent["content"] = json!("So far");
        let model = FixtureProvider::start(vec![Turn::Message(insistent, None); 9]).await;
        let agent = agent(settings(only(&upstream), &model, &[]));
        let run = agent.run_agent("Go", &agent.list_all_tools().await, max_steps).await.unwrap();
        let offered: Vec<_> =
            model.requests().iter().map(|sent| sent.json().get("tools").is_some()).collect();
        assert_eq!(offered, [vec![true; max_steps], vec![false]].concat());
        assert_eq!((&*run.output, upstream.calls().len()), ("So far", max_steps));
    }
}

#[tokio::test]
async fn every_failure_of_a_tool_goes_back_to_the_model() {
    let upstream = FixtureUpstream::start([
        Served::new("slow"),
        Served::new("refuse").does(Behaviour::tool_error("no such city")),
        Served::new("reject").does(Behaviour::RpcError { code: -32602, message: "too many".into() }),
        Served::new("vanish").does(Behaviour::Disconnect),
    ])
    .await;
    upstream.hold("slow");
    let cases = [
        ("refuse", "{\"city\":", "must be one JSON object"),
        ("refuse", "[1]", "must be one JSON object"),
        ("invented", "{}", "no tool named invented"),
        ("refuse", "{}", "no such city"),
        ("reject", "{}", "too many"),
        ("vanish", "{}", "may have run"),
        ("slow", "{}", "did not answer within 2s"),
        ("stuck", "{}", "did not answer within 2s"),
        ("fail", "{}", "out of stock"),
        ("panic", "{}", "panicked"),
    ];
    let model =
        FixtureProvider::start([Turn::calls(&cases.map(|(tool, arguments, _)| (tool, arguments)))]).await;
    let agent = agent(settings(only(&upstream), &model, &[("AGENT_TOOL_TIMEOUT", "2s")]));
    let mut tools = agent.list_all_tools().await;
    tools.push(Tool::local("stuck", "", json!({}), |_: Value| std::future::pending::<anyhow::Result<()>>()));
    tools
        .extend([local("fail", |_| anyhow::bail!("out of stock")), local("panic", |_| panic!("on purpose"))]);

    let run = agent.run_agent("Go", &tools, 5).await.unwrap();
    assert_eq!((&*run.output, answers(&model, 1).len(), upstream.calls().len()), ("Hello there", 10, 4));
    for (answer, (.., cause)) in answers(&model, 1).iter().zip(cases) {
        assert_holds(&serde_json::from_str::<Value>(answer).unwrap()["error"], cause);
    }
    // Some model servers reject a history that holds malformed arguments.
    assert_eq!(model.requests()[1].json()["messages"][1]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn a_rounds_calls_run_together_and_keep_their_order() {
    let model =
        FixtureProvider::start([Turn::calls(&[("meet", r#"{"n":1}"#), ("meet", r#"{"n":2}"#)])]).await;
    let second = Arc::new(Notify::new());
    let meet = Tool::local("meet", "", json!({}), move |arguments: Value| {
        let second = second.clone();
        async move {
            if arguments["n"] == 1 {
                second.notified().await
            } else {
                second.notify_one()
            }
            Ok(arguments["n"].clone())
        }
    });
    let agent = agent(settings(json!([]), &model, &[]));
    within_deadline("both calls", agent.run_agent("Go", &[meet], 1)).await.unwrap();
    assert_eq!(answers(&model, 1), ["1", "2"]);
}

#[tokio::test]
async fn shared_names_and_names_that_openai_rejects_reach_the_right_tool() {
    let says = |name: &str, text| Served::new(name).does(Behaviour::text(text));
    let a = FixtureUpstream::start([says("find", "0"), says("files.read", "1"), says(&"n".repeat(90), "2")])
        .await;
    let b = FixtureUpstream::start([says("find", "3"), says("a__find", "4")]).await;
    let model = FixtureProvider::start([]).await;
    let agent =
        agent(settings(json!([{"name": "a", "url": a.url()}, {"name": "b é", "url": b.url()}]), &model, &[]));
    let mut tools = agent.list_all_tools().await;
    tools.push(local("find", |_| Ok(json!(5))));

    agent.run_agent("Look", &tools, 1).await.unwrap();
    let offered = model.requests()[0].json();
    let names = column(offered["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]), "name");
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    assert!(names.iter().all(|name| name.len() <= 64 && name.chars().all(is_allowed)), "{names:?}");
    model.then(Turn::calls(&names.iter().map(|name| (&**name, "{}")).collect::<Vec<_>>()));
    let run = agent.run_agent("Call", &tools, 1).await.unwrap();
    assert_eq!(answers(&model, 2), ["0", "1", "2", "3", "4", "5"]);
    assert_eq!(run.steps[0].tool_calls[1].name, "files.read");
}

#[tokio::test]
async fn calls_without_ids_of_their_own_or_with_unquoted_arguments_are_mended() {
    let call =
        |id| json!({"id": id, "function": {"name": "echo", "arguments": {"n": 1}}, "signature": "keep"});
    let message = json!({"tool_calls": [call(json!("a")), call(json!("a")), call(Value::Null)]});
    let model = FixtureProvider::start([Turn::Message(message, None)]).await;
    agent(settings(json!([]), &model, &[])).run_agent("Go", &[local("echo", Ok)], 1).await.unwrap();
    let messages = model.requests()[1].json()["messages"].as_array().unwrap().clone();
    let ids = column(messages[1]["tool_calls"].as_array().unwrap(), "id");
    assert_eq!(
        (HashSet::<&String>::from_iter(&ids).len(), &ids),
        (3, &column(&messages[2..], "tool_call_id"))
    );
    assert_eq!(messages[1]["tool_calls"][0]["signature"], "keep");
    assert_eq!(answers(&model, 1), [r#"{"n":1}"#; 3]);
}

#[tokio::test]
async fn a_failure_of_the_model_ends_the_run_without_the_providers_text() {
    let refusal =
        json!({"error": {"code": "invalid_api_key", "message": "model-secret is wrong"}}).to_string();
    let script = [Turn::Raw(401, "application/json", refusal), Turn::Raw(200, "text/html", "<p>".into())];
    let model = FixtureProvider::start(script).await;
    let failure =
        async |environment| agent(environment).run_agent("Go", &[], 1).await.unwrap_err().to_string();
    let usual = || settings(json!([]), &model, &[]);
    assert_eq!(failure(usual()).await, "the model answered HTTP 401 (invalid_api_key)");
    assert_holds(failure(usual()).await, "not a chat completion");
    assert_holds(failure(Vec::new()).await, "set both OPENAI_BASE_URL and AGENT_MODEL");
}
