//! A dry run lists the calls that a change would have denied.

use serde_json::{Value, json};

use crate::support::{checks::column, scene::Scene, upstream::Tool};

#[tokio::test]
async fn a_dry_run_of_each_change_lists_the_calls_that_it_would_have_denied() {
    let scene = Scene::of([Tool::new("read"), Tool::new("write")]).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    scene.project("ops", &[&member, &auditor]).await;
    scene.change_server(json!({"projects": ["ops"], "allow": ["read", "write"]})).await;
    scene.succeed(&member.agent, "fixture.read").await;
    scene.succeed(&member.agent, "fixture.write").await;
    scene.succeed(&auditor.agent, "fixture.read").await;
    scene.attempt(&auditor.agent, "fixture.write").await;
    let streams = scene.gateway.streams().await;
    let copy = streams.messages(toolgate_events::Stream::Activity).await.remove(0);
    streams.publish(&copy.subject, copy.headers, copy.payload.to_vec()).await;
    let token = &member.api.get("/access").await.ok()["items"][0]["tokens"][0];
    let revoke = format!("token revoke {}", token.as_str().unwrap());
    let before = (scene.revision().await, streams.vault_position().await);

    for (command, reason, count) in [
        ("server disallow fixture write", "action_not_allowed", 1),
        ("server allow fixture write", "", 0),
        ("server update fixture --allow write", "action_not_allowed", 2),
        ("server update fixture --header X-Key:new", "", 0),
        ("server update fixture --header X-Key:new --allow read", "action_not_allowed", 1),
        ("rule set pace --calls 1 --window 1h", "rate_limited", 1),
        ("rule set pace --calls 1 --window 1h --per server", "rate_limited", 2),
        ("rule set pace --calls 2 --window 1h", "", 0),
        ("rule set ask --approval --server fixture --tool read", "approval_required", 2),
        ("server remove fixture", "unknown_action", 3),
        ("project remove-member ops auditor", "no_project_access", 1),
        ("project remove ops", "no_project_access", 3),
        ("member update member --name other --disabled", "member_disabled", 2),
        ("member remove member", "token_revoked", 2),
        (&revoke, "token_revoked", 2),
    ] {
        let arguments: Vec<_> = command.split(' ').chain(["--dry-run", "--days", "2", "--json"]).collect();
        let reply: Value = serde_json::from_str(&scene.gateway.cli(&arguments).await).unwrap();
        let found = &reply["would_deny"];
        assert_eq!([&found["days"], &found["passed"], &found["denied"]], [2, 3, count], "{command}");
        assert_eq!(column(found["items"].as_array().unwrap(), "reason"), vec![reason; count], "{command}");
    }
    let text = scene.gateway.cli(&["project", "remove-member", "ops", "auditor", "--dry-run"]).await;
    assert!(text.contains("last 7 days, this would have denied 1") && text.contains("auditor"), "{text}");
    let text = scene
        .gateway
        .cli(&["rule", "set", "no", "--member", "member", "--condition", "false", "--dry-run"])
        .await;
    assert!(text.contains("applies to 2. It cannot be tried") && !text.contains("denied"), "{text}");
    assert!(!scene.gateway.run(&["project", "add", "sales", "--dry-run"]).await.status.success());
    let own = format!("/tokens/{}?dry_run=true", token.as_str().unwrap());
    member.api.delete(&own).await.assert_problem(403, "forbidden", "admin");
    assert_eq!((scene.revision().await, streams.vault_position().await), before);
}

#[tokio::test]
async fn a_dry_run_counts_an_approval_that_a_call_had_if_the_right_person_gave_it() {
    let scene = Scene::start().await;
    let member = scene.person("member").await;
    member.agent.select("fixture.echo").await;
    scene.set_rule("ask", json!({"approval": {}})).await.ok();
    for agent in [&scene.agent, &member.agent] {
        scene.approve(&scene.approval_in(&agent.execute("fixture.echo", json!({})).await)).await.ok();
        assert_eq!(scene.attempt(agent, "fixture.echo").await, "ok ok");
    }
    for (terms, denied) in [(json!({"seconds": 600}), 0), (json!({"second_person": true}), 1)] {
        let reply = scene.set_rule("ask?dry_run=true", json!({"approval": terms})).await.ok();
        assert_eq!([&reply["would_deny"]["passed"], &reply["would_deny"]["denied"]], [2, denied]);
    }
    let text = scene.gateway.cli(&["rule", "remove", "ask", "--dry-run"]).await;
    assert!(text.contains("denied 0. The rule that it removes refused or held 2."), "{text}");
    assert_eq!(scene.admin.get("/rules/ask").await.ok()["approval"]["second_person"], false);
}
