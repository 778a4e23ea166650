//! The schema, CSV and usage, through the API and the CLI.

use serde_json::{Value, json};
use toolgate_events::Stream;

use crate::support::{
    api::HTTP,
    checks::column,
    provider::{FixtureProvider, MODEL},
    scene::{Scene, labelled_call},
    upstream::{Behaviour, Tool},
};

#[tokio::test]
async fn every_event_in_a_log_satisfies_the_schema() {
    let scene = Scene::start().await;
    let member = scene.person("member").await;
    scene.project("team", &[&member]).await;
    scene.change_server(json!({"projects": ["team"], "allow": ["echo"]})).await;
    scene.succeed(&member.agent, "fixture.echo").await;
    scene.attempt(&member.agent, "fixture.invented").await;
    scene.admin.issue(json!({"kind": "api", "expires_at": "2999-01-01T00:00:00Z"})).await;
    scene.admin.patch("/settings", json!({"retention_days": 30})).await.ok();
    let provider = FixtureProvider::start([]).await;
    scene.gateway.add_provider(&provider).await;
    let key = scene.gateway.model_key(json!({"budget": {"tokens": 1}})).await.secret;
    for status in [200, 429] {
        let request = HTTP.post(format!("{}/v1/chat/completions", scene.gateway.url)).bearer_auth(&key);
        assert_eq!(request.json(&json!({"model": MODEL})).send().await.unwrap().status(), status);
    }
    for path in
        [&format!("/members/{}", member.id), "/servers/fixture", "/providers/fixture", "/projects/team"]
    {
        scene.admin.delete(path).await.ok();
    }

    let schema = scene.admin.get("/events/schema").await.ok();
    assert_eq!(serde_json::from_str::<Value>(&scene.gateway.cli(&["event-schema"]).await).unwrap(), schema);
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    for stream in Stream::ALL {
        let messages = scene.gateway.streams().await.messages(stream).await;
        assert!(!messages.is_empty());
        for message in messages {
            let mut event: Value = serde_json::from_slice(&message.payload).unwrap();
            assert!(validator.is_valid(&event), "{event}");
            event["data"] = json!({});
            assert!(!validator.is_valid(&event), "{event}");
        }
    }
}

#[tokio::test]
async fn an_export_holds_every_page_and_keeps_text_as_text() {
    let scene = Scene::of([Tool::new(r#"a",=1"#)]).await;
    let member = scene.person("member").await;
    for _ in 0..1001 {
        scene.agent.execute("fixture.invented", json!({})).await;
    }
    labelled_call(&member.agent, r#"fixture.a",=1"#, "-A1").await.unwrap();

    let all = scene.gateway.cli(&["activity", "--csv"]).await;
    assert!(all.starts_with("\u{feff}time,request_id,kind,server,action,status,"));
    assert_eq!(all.lines().collect::<std::collections::HashSet<_>>().len(), 1 + 1002);
    let own = member.api.get("/activity.csv").await.text;
    let [_, line] = own.lines().collect::<Vec<_>>()[..] else { panic!("{own}") };
    assert!(line.contains(r#","fixture.a"",=1",denied,"#) && line.contains(r#","'-A1","#), "{line}");
}

#[tokio::test]
async fn usage_counts_what_the_viewer_may_see() {
    let scene = Scene::of([Tool::new("echo"), Tool::new("fail").does(Behaviour::tool_error("no"))]).await;
    let member = scene.person("member").await;
    scene.succeed(&member.agent, "fixture.echo").await;
    scene.succeed(&scene.agent, "fixture.echo").await;
    scene.attempt(&scene.agent, "fixture.fail").await;
    scene.agent.select("fixture.fail").await;
    scene.attempt(&scene.agent, "fixture.fail").await;

    let actions = scene.admin.get("/usage?by=action").await.ok()["items"].take();
    let figures = |item: &Value| json!([item["key"], item["calls"], item["denied"], item["error_rate"]]);
    assert_eq!(figures(&actions[0]), json!(["fixture.echo", 2, 0, 0.0]));
    assert_eq!(figures(&actions[1]), json!(["fixture.fail", 2, 1, 1.0]));
    assert!(actions[0]["p99_ms"].is_u64());
    let own = member.api.get("/usage?by=member").await.ok();
    assert_eq!(column(own["items"].as_array().unwrap(), "key"), [member.id]);

    let table = scene.gateway.cli(&["usage", "--by", "member", "--since", "2h"]).await;
    let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(table.contains("admin 3 1 1 50.0%") && table.contains("member 1 1 0 0.0%"), "{table}");
    assert_eq!(scene.admin.get("/usage?by=colour").await.status, 400);
}
