//! Arguments are checked, and they, results and schemas pass unchanged.

use serde_json::json;

use crate::support::{
    agent::{execution, tool_call},
    scene::Scene,
    upstream::{Behaviour, Framing, Tool},
};

#[tokio::test]
async fn numbers_fields_and_blocks_pass_byte_for_byte_in_every_framing() {
    let numbers = r#"{"id":9223372036854775807,"n":123456789012345678901234567890,"x":1.10}"#;
    let blocks = r#"{"z":1.10,"content":[{"type":"image","data":"AA==","mimeType":"image/png"},{"type":"audio","data":"AA==","mimeType":"audio/wav"},{"type":"resource","resource":{"uri":"a:b","text":"c"}},{"type":"hologram"}]}"#;
    let schema = r#"{"type":"object","x-z":1.10,"definitions":{"b":{}},"$defs":{"a":{}}}"#;
    let definition =
        format!(r#"{{"x-new":1,"name":"echo","outputSchema":{{"type":"object"}},"inputSchema":{schema}}}"#);
    let scene =
        Scene::of([Tool::defined(&definition), Tool::new("blocks").does(Behaviour::Result(blocks.into()))])
            .await;
    let agent = &scene.agent;
    assert!(scene.admin.get("/servers/fixture/tools").await.text.contains(&definition));
    let found = agent.helper("search_tools", json!({"name": "fixture.echo"})).await.ok();
    assert!(found["result"]["content"][0]["text"].as_str().unwrap().contains(schema), "{found}");
    agent.select("fixture.blocks").await;

    for (framing, gzip) in [
        (Framing::Json, false),
        (Framing::Json, true),
        (Framing::JsonBatch, false),
        (Framing::Sse, true),
        (Framing::AwkwardSse, false),
    ] {
        scene.upstream.configure(|settings| (settings.framing, settings.gzip) = (framing, gzip));
        let echoed = agent.send(execution("fixture.echo", numbers)).await.text;
        assert!(echoed.contains(&format!(r#""structuredContent":{numbers}"#)), "{framing:?}: {echoed}");
        let reply = agent.execute("fixture.blocks", json!({})).await;
        assert_eq!(reply.text, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{blocks}}}"#), "{framing:?}");
    }
}

#[tokio::test]
async fn arguments_are_checked_and_the_habits_of_models_are_met() {
    let schema =
        json!({"type": "object", "properties": {"tags": {"type": "array", "items": {"type": "string"}}}});
    let scene = Scene::of([Tool::defined(json!({"name": "tag", "inputSchema": schema}))]).await;
    scene.agent.select("fixture.tag").await;
    let call = async |rest: &str| {
        scene.agent.send(tool_call("execute_tool", format!(r#"{{"name":"fixture.tag"{rest}}}"#))).await
    };
    for (rest, cause) in [
        (r#","arguments":{"tags":["a",2]}"#, "arguments/tags/1"),
        (r#","arguments":"{\"tags\":1}""#, "arguments/tags"),
        (r#","arguments":{"tags":1,"tags":[]}"#, "twice"),
        (r#","arguments":[]"#, "JSON object"),
        (r#","arguments":"words""#, "JSON object"),
        (r#","tags":[]"#, "unknown field `tags`"),
    ] {
        let reply = call(rest).await;
        reply.assert_refusal("invalid_arguments", cause);
        assert_eq!(scene.outcome(&reply).await, "invalid_arguments denied invalid_arguments");
    }
    assert!(scene.upstream.calls().is_empty());
    for (rest, sent) in
        [("", "{}"), (r#","arguments":null"#, "{}"), (r#","arguments":" {\"n\":1.10} ""#, r#"{"n":1.10}"#)]
    {
        assert_eq!(call(rest).await.verdict(), "ok", "{rest}");
        assert_eq!(scene.upstream.calls().pop().unwrap().arguments.unwrap().get(), sent);
    }
}

#[tokio::test]
async fn a_result_of_ten_megabytes_is_delivered() {
    let text = "x".repeat(10 << 20);
    let scene = Scene::of([Tool::new("large").does(Behaviour::text(&text))]).await;
    scene.agent.select("fixture.large").await;
    assert!(
        scene.agent.execute("fixture.large", json!({})).await.ok()["result"]["content"][0]["text"] == text
    );
}
