//! Setting rules by API, CLI and `apply`.

use std::fs;

use serde_json::json;
use toolgate_events::{ControlEvent, Payload};

use crate::support::{checks::column, scene::Scene};

async fn names(scene: &Scene) -> Vec<String> {
    column(scene.admin.get("/rules").await.ok()["items"].as_array().unwrap(), "name")
}

#[tokio::test]
async fn a_rule_that_would_guard_nothing_is_refused() {
    let scene = Scene::start().await;
    let nobody = uuid::Uuid::nil();
    for (rule, cause) in [
        (json!({}), "exactly one"),
        (json!({"approval": {}, "arguments": {"condition": "true"}}), "exactly one"),
        (json!({"approval": {"second": true}}), "second"),
        (json!({"approval": {"seconds": 90_000}}), "approval.seconds"),
        (json!({"rate_limit": {"calls": 0, "seconds": 1, "per": "token"}}), "rate_limit.calls"),
        (json!({"approval": {}, "server": "missing"}), "no such server"),
        (json!({"approval": {}, "tool": "echo"}), "its server"),
        (json!({"approval": {}, "server": "fixture", "tool": "ecko"}), "no such tool"),
        (json!({"approval": {}, "member": nobody}), "no such member"),
        (json!({"approval": {}, "token": nobody}), "no such MCP token"),
    ] {
        scene.set_rule("rule", rule).await.assert_problem(400, "invalid_request", cause);
    }
    scene.set_rule("A", json!({"approval": {}})).await.assert_problem(400, "invalid_request", "a rule name");
}

#[tokio::test]
async fn rules_are_set_by_the_cli_and_end_with_their_server_or_member() {
    let scene = Scene::start().await;
    let member = scene.person("member").await;
    member.agent.select("fixture.echo").await;
    for (line, shown) in [
        ("rule set ask --member member --approval --second-person", "approval by a second person within 1h"),
        ("rule set limit --server fixture --calls 9 --per token", "at most 9 in 1m per token"),
        ("rule set small --condition size(args)<3 --message Shorter.", "size(args)<3"),
    ] {
        assert!(scene.gateway.cli(&line.split(' ').collect::<Vec<_>>()).await.contains(shown), "{line}");
        assert!(scene.gateway.cli(&["rule", "list"]).await.contains(shown), "{line}");
    }
    assert_eq!(scene.echo().await, "ok");
    let id = scene.approval_in(&member.agent.execute("fixture.echo", json!({})).await);
    assert_eq!(member.api.get("/rules").await.ok()["items"], json!([]));
    scene.admin.delete(&format!("/members/{}", member.id)).await.ok();
    assert_eq!(scene.admin.get(&format!("/approvals/{id}")).await.ok()["status"], "expired");
    scene.admin.delete("/servers/fixture").await.ok();
    assert_eq!(names(&scene).await, ["small"]);
    scene.gateway.cli(&["rule", "remove", "small"]).await;
    assert!(names(&scene).await.is_empty());
}

#[tokio::test]
async fn apply_sets_a_new_servers_rules_before_it_opens_and_appends_nothing_twice() {
    let scene = Scene::start().await;
    scene.set_rule("old", json!({"approval": {}})).await.ok();
    scene.set_rule("of-fixture", json!({"server": "fixture", "approval": {}})).await.ok();
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let manifest = format!(
        "[servers.new]\nurl = '{}'\nprojects = 'all'\nallow = 'all'\n\
        [rules.owner]\nserver = 'new'\ntool = 'echo'\narguments.condition = 'args.n == 1'\n\
        [rules.ask]\nmember = 'admin'\napproval = {{}}\n",
        scene.upstream.url()
    );
    fs::write(path, manifest.replace("== 1", "==")).unwrap();
    let refused = String::from_utf8(scene.gateway.run(&["apply", path]).await.stderr).unwrap();
    assert!(refused.contains("line 5: rules.owner: arguments.condition"), "{refused}");

    fs::write(path, &manifest).unwrap();
    let before = scene.revision().await;
    assert!(scene.gateway.cli(&["apply", path, "--dry-run"]).await.contains("add rule owner"));
    assert_eq!(scene.revision().await, before);
    scene.gateway.cli(&["apply", path, "--prune"]).await;
    assert_eq!(names(&scene).await, ["ask", "owner"]);
    let streams = scene.gateway.streams().await;
    let events = streams.events::<ControlEvent>().await;
    let kinds: Vec<_> = events.iter().map(|recorded| recorded.event.data.kind()).collect();
    assert!(kinds.ends_with(&["rule.set", "rule.set", "server.updated", "rule.removed"]), "{kinds:?}");
    scene.agent.select("new.echo").await;
    assert_eq!(scene.agent.execute("new.echo", json!({"n": 2})).await.verdict(), "rule_violated");

    let stored = (scene.revision().await, streams.vault_position().await);
    assert!(scene.gateway.cli(&["apply", path, "--prune"]).await.contains("Nothing to change"));
    scene
        .set_rule(
            "owner",
            json!({"server": "new", "tool": "echo", "arguments": {"condition": "args.n == 1"}}),
        )
        .await
        .ok();
    assert_eq!((scene.revision().await, streams.vault_position().await), stored);
    fs::write(path, manifest.replace("== 1", "== 2")).unwrap();
    assert!(scene.gateway.cli(&["apply", path]).await.contains(r#""args.n == 1" -> "args.n == 2""#));
}
