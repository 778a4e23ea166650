//! Clients of 2026-07-28 on `/mcp`.

use serde_json::json;

use crate::support::{
    agent::message,
    api::{HTTP, Reply},
    eras::LEGACY,
    scene::Scene,
    upstream::{Behaviour, MODERN, Tool},
};

#[tokio::test]
async fn a_context_handle_holds_one_tokens_selections_across_a_restart() {
    let mut scene = Scene::of([Tool::new("echo"), Tool::new("other")]).await;
    let search = async |scene: &Scene, arguments| {
        scene.agent.modern("").call("search_tools", arguments).await.text_block()
    };
    let context = search(&scene, json!({"name": "fixture.echo"})).await["context"].take();
    assert_eq!(context.as_str().unwrap().len(), 10);
    let again = search(&scene, json!({"name": "fixture.echo", "context": context})).await;
    assert!(again.get("context").is_none(), "{again}");
    let second = search(&scene, json!({"name": "fixture.other"})).await["context"].take();

    scene.gateway.restart().await;
    scene.admin = scene.gateway.admin();
    scene.agent.endpoint = format!("{}/mcp", scene.gateway.url);
    let (own, foreign) = (scene.agent.modern(""), scene.gateway.agent().await.modern(""));
    let unselected = "search_required denied not_selected";
    for (client, context, expected) in [
        (&own, &context, "ok ok"),
        (&own, &second, unselected),
        (&own, &json!(null), unselected),
        (&foreign, &context, unselected),
    ] {
        let reply = client.call("execute_tool", json!({"name": "fixture.echo", "context": context})).await;
        assert_eq!(scene.outcome(&reply).await, expected, "{context}");
    }
    let legacy =
        scene.agent.helper("execute_tool", json!({"name": "fixture.echo", "context": context})).await;
    assert_eq!(legacy.verdict(), "ok");
    assert_eq!(scene.upstream.calls().len(), 2);
}

#[tokio::test]
async fn headers_that_differ_from_the_body_stop_a_call() {
    let schema =
        json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let scene = Scene::of([Tool::defined(json!({"name": "echo", "inputSchema": schema}))]).await;
    let client = scene.agent.modern("/servers/fixture");
    let call = || client.request("tools/call", json!({"name": "echo", "arguments": {"region": "é"}}));
    let mirrored = || call().header("mcp-param-region", "=?base64?w6k=?=");
    for header in ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"] {
        for value in [None, Some(LEGACY)] {
            let mut request = mirrored().build().unwrap();
            request.headers_mut().remove(header);
            request.headers_mut().extend(value.map(|value| {
                (header.parse::<reqwest::header::HeaderName>().unwrap(), value.parse().unwrap())
            }));
            let reply = Reply::to(reqwest::RequestBuilder::from_parts(HTTP.clone(), request)).await;
            assert_eq!(
                (reply.status, &reply.json()["error"]["code"]),
                (400, &json!(-32020)),
                "{header} {value:?}"
            );
        }
    }
    assert!(scene.upstream.calls().is_empty());
    assert_eq!(Reply::to(mirrored()).await.verdict(), "ok");

    let bare = HTTP.post(&client.endpoint).bearer_auth(&client.token).header("mcp-protocol-version", MODERN);
    let reply = Reply::to(bare.body(message("tools/list", "{}"))).await;
    assert_eq!((reply.status, &reply.json()["error"]["code"]), (400, &json!(-32602)));
    assert_eq!(client.ask("ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn results_take_the_form_of_the_clients_era() {
    let result = r#"{"structuredContent":1.10,"content":[],"z":123456789012345678901234567890}"#;
    let scene = Scene::of([Tool::new("odd").does(Behaviour::Result(result.into()))]).await;
    let reply = scene.agent.modern("/tools").call("fixture__odd", json!({})).await;
    assert!(reply.text.contains(&result.replace('}', r#","resultType":"complete"}"#)), "{reply:?}");
    let reply = scene.agent.at("/tools").await.helper("fixture__odd", json!({})).await;
    assert!(reply.text.contains(r#"{"content":[],"z":123456789012345678901234567890}"#), "{reply:?}");

    for method in ["server/discover", "tools/list"] {
        let result = scene.agent.modern("").ask(method, json!({})).await.ok()["result"].take();
        assert_eq!(
            json!([result["resultType"], result["cacheScope"], result["ttlMs"]]),
            json!(["complete", "private", 0])
        );
    }
}
