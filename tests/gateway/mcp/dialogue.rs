//! Progress, cancellation and elicitation, between clients and upstreams of either era.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    agent::{Agent, tool_call},
    eras::{Events, LEGACY},
    scene::Scene,
    upstream::{Behaviour, MODERN, Tool},
    wait::until,
};

const SERVER: &str = "/servers/fixture";

pub fn asking(name: &str) -> Tool {
    Tool::new(name).does(Behaviour::Elicit)
}

fn accept(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

pub async fn answer(agent: &Agent, question: &Value, name: &str) {
    let response = json!({"jsonrpc": "2.0", "id": question["id"], "result": accept(name)});
    assert_eq!(agent.send(response.to_string()).await.status, 202);
}

#[tokio::test]
async fn only_the_session_that_was_asked_answers_and_only_while_it_is_allowed() {
    for version in [LEGACY, MODERN] {
        let scene = Scene::speaking(version, [asking("ask")]).await;
        let (agent, bystander) = (scene.agent.at(SERVER).await, scene.agent.at(SERVER).await);
        let call = async || Events::of(agent.request(Method::POST).body(tool_call("ask", "{}"))).await;
        let mut events = call().await;
        let question = events.next().await;
        assert_eq!(question["params"]["message"], "Which name?");
        answer(&bystander, &question, "bystander").await;
        answer(&agent, &question, "caller").await;
        assert!(events.next().await["result"]["content"][0]["text"].as_str().unwrap().contains("caller"));

        let mut events = call().await;
        let question = events.next().await;
        scene.change_server(json!({"allow": []})).await;
        answer(&agent, &question, "too-late").await;
        assert!(events.next().await["result"].is_object());
        assert!(
            scene.upstream.requests().iter().all(|request| !request.body.contains("too-late")),
            "{version}"
        );
    }
}

#[tokio::test]
async fn a_continuation_is_bound_to_its_caller_action_and_arguments_and_runs_once() {
    let scene = Scene::speaking(MODERN, [asking("ask"), asking("other")]).await;
    let (client, stranger) = (scene.agent.modern(SERVER), scene.gateway.agent().await.modern(SERVER));
    let first = client.call("ask", json!({"n": 1})).await;
    assert_eq!(scene.outcome(&first).await, "ok ok input_required");
    let state = first.ok()["result"]["requestState"].take();
    let resume = |tool: &str, n: u8, state: &Value| json!({"name": tool, "arguments": {"n": n}, "requestState": state, "inputResponses": {"name": accept("caller")}});
    for (client, params) in [
        (&stranger, resume("ask", 1, &state)),
        (&client, resume("other", 1, &state)),
        (&client, resume("ask", 2, &state)),
        (&client, resume("ask", 1, &json!("the fixture's state"))),
    ] {
        assert_eq!(client.ask("tools/call", params).await.json()["error"]["code"], -32602);
        assert_eq!(scene.ended("").await["reason"], "invalid_continuation");
    }
    assert_eq!(scene.upstream.calls().len(), 1);
    assert_eq!(client.ask("tools/call", resume("ask", 1, &state)).await.text_block(), accept("caller"));
    assert_eq!(client.ask("tools/call", resume("ask", 1, &state)).await.verdict(), "duplicate_call");
    assert_eq!(scene.upstream.calls().len(), 2);

    scene.change_server(json!({"allow": []})).await;
    let late = client.ask("tools/call", resume("ask", 1, &state)).await;
    assert_eq!(scene.outcome(&late).await, "search_required denied action_not_allowed");
}

#[tokio::test]
async fn a_demand_without_a_question_is_never_met_with_a_resend() {
    let demand = json!({"resultType": "input_required", "requestState": "busy"}).to_string();
    let scene = Scene::speaking(MODERN, [Tool::new("busy").does(Behaviour::Result(demand))]).await;
    let request = scene.agent.at(SERVER).await.request(Method::POST).body(tool_call("busy", "{}"));
    assert!(Events::of(request).await.next().await.to_string().contains("unfinished"));
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn clients_of_both_eras_cancel_calls_to_upstreams_of_both() {
    for version in [LEGACY, MODERN] {
        let scene = Scene::speaking(version, [Tool::new("slow")]).await;
        scene.upstream.hold("slow");
        let agent = scene.agent.at(SERVER).await;
        let cancel = async {
            scene.upstream.wait_for("tools/call", 1).await;
            let message =
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
            agent.send(message.to_string()).await
        };
        let (reply, _) = tokio::join!(agent.helper("slow", json!({})), cancel);
        assert_eq!(scene.outcome(&reply).await, "outcome_unknown unknown cancelled");

        let client = scene.agent.modern(SERVER);
        tokio::select! {
            reply = client.call("slow", json!({})) => panic!("{reply:?}"),
            _ = scene.upstream.wait_for("tools/call", 2) => {}
        }
        until("both cancellations", async || scene.upstream.cancellations() == 2).await;
        assert_eq!(scene.ended("").await["reason"], "cancelled");
    }
}

#[tokio::test]
async fn a_modern_client_gets_progress_under_its_own_token() {
    for version in [LEGACY, MODERN] {
        let scene = Scene::speaking(version, [Tool::new("steps").does(Behaviour::Progress(1))]).await;
        let params = json!({"name": "steps", "_meta": {"progressToken": "mine"}});
        let mut events = Events::of(scene.agent.modern(SERVER).request("tools/call", params)).await;
        assert_eq!(events.next().await["params"]["progressToken"], "mine");
        assert_eq!(events.next().await["result"]["resultType"], "complete");
    }
}
