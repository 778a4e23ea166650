//! The gateway's upstream client, as the client that the conformance suite tests. It also plays the user.

use std::{env, time::Duration};

use anyhow::Context;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use toolgate::{
    json::raw,
    upstream::{
        CallOptions, Connector, Endpoint, InputRequired, Question, Target, Upstream, UpstreamLimits,
        check_mirrors, check_url,
    },
};

const LIMITS: UpstreamLimits = UpstreamLimits {
    max_result_bytes: 1 << 20,
    max_tools: 100,
    call_timeout: Duration::from_secs(20),
    list_timeout: Duration::from_secs(20),
};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = check_url(&env::args().next_back().context("the last argument is the server's URL")?, true)?;
    let context = env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |text| text.parse())?;
    let upstream =
        Connector::new(LIMITS)?.connect(Target::Http(Endpoint { url, headers: Default::default() }));
    let outcome = use_everything(&upstream, &context).await;
    upstream.close().await;
    outcome
}

/// Calls each tool that the gateway would offer, and reads each resource and prompt.
async fn use_everything(upstream: &Upstream, context: &Value) -> anyhow::Result<()> {
    let listed = upstream.list_tools().await?;
    let tools = listed.iter().map(|tool| tool.get().parse()).collect::<Result<Vec<Value>, _>>()?;
    for tool in &tools {
        if check_mirrors(&raw(&tool["inputSchema"])).is_ok() {
            let scripted = each(&context["toolCalls"]).find(|call| call["name"] == tool["name"]);
            let arguments = match scripted {
                Some(call) => call["arguments"].clone(),
                // The suite sees what became of its first tool's schema by having it sent back.
                None if tool["name"] == "json_schema_echo" => json!({"schema": tools[0]["inputSchema"]}),
                None => fill(&tool["inputSchema"]),
            };
            call(upstream, tool, &arguments).await?;
        }
    }
    let offered = upstream.capabilities().await?;
    for (offered, list, kind, get, key) in [
        (offered.resources, "resources/list", "resources", "resources/read", "uri"),
        (offered.prompts, "prompts/list", "prompts", "prompts/get", "name"),
    ] {
        if offered {
            let listed = upstream.request(list, &raw(&json!({})), CallOptions::default()).await?;
            for item in each(&listed.result.get().parse::<Value>()?[kind]) {
                upstream.request(get, &raw(&json!({key: item[key]})), CallOptions::default()).await?;
            }
        }
    }
    Ok(())
}

async fn call(upstream: &Upstream, tool: &Value, arguments: &Value) -> anyhow::Result<()> {
    let name = tool["name"].as_str().context("a tool has no name")?;
    let (schema, arguments, capability) = (raw(&tool["inputSchema"]), raw(arguments), raw(&json!({})));
    let (sender, mut questions) = mpsc::channel::<Question>(1);
    tokio::spawn(async move {
        while let Some(Question { params, answer }) = questions.recv().await {
            let _ = answer.send(Ok(raw(&accept(&params.get().parse().unwrap_or_default()))));
        }
    });
    let (mut answers, mut state) = (None, None);
    loop {
        let options = CallOptions {
            elicitation: Some(&capability),
            questions: Some(sender.clone()),
            input_responses: answers.as_deref(),
            request_state: state.as_deref(),
            ..CallOptions::default()
        };
        let Some(InputRequired { input_requests, request_state }) =
            upstream.call_tool(name, &schema, &arguments, options).await?.input_required
        else {
            return Ok(());
        };
        let asked: Value = input_requests.map_or(Ok(Value::Null), |asked| asked.get().parse())?;
        (answers, state) =
            (Some(raw(&map_values(&asked, |request| accept(&request["params"])))), request_state);
    }
}

fn accept(question: &Value) -> Value {
    json!({"action": "accept", "content": fill(&question["requestedSchema"])})
}

/// An object with each property's default, or else some value of its type.
fn fill(schema: &Value) -> Value {
    map_values(&schema["properties"], |property| match (property.get("default"), property["type"].as_str()) {
        (Some(default), _) => default.clone(),
        (_, Some("number" | "integer")) => json!(1),
        (_, Some("boolean")) => json!(true),
        _ => json!("text"),
    })
}

fn map_values(object: &Value, change: impl Fn(&Value) -> Value) -> Value {
    let members = object.as_object().into_iter().flatten();
    members.map(|(name, value)| (name.clone(), change(value))).collect::<Map<_, _>>().into()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
