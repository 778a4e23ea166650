//! Argument rules.

use serde_json::json;
use toolgate_events::ActivityEvent;

use crate::{privacy::files_holding, support::scene::Scene};

#[tokio::test]
async fn every_endpoint_obeys_and_the_log_holds_only_the_rule_and_its_verdict() {
    let mut scene = Scene::start().await;
    let arguments =
        json!({"condition": "args.owner == 'private-good'", "message": "Use the private-good owner."});
    scene.set_rule("owner", json!({"server": "fixture", "tool": "echo", "arguments": arguments})).await.ok();
    scene.gateway.restart().await;
    let (listed, direct) = (scene.agent.at("/tools").await, scene.agent.at("/servers/fixture").await);
    for (arguments, expected) in [
        (json!({"owner": "private-good"}), "ok ok"),
        (json!({"owner": "private-bad"}), "rule_violated denied rule_violated"),
        (json!({}), "rule_violated denied rule_failed"),
    ] {
        for reply in [
            scene.agent.execute("fixture.echo", arguments.clone()).await,
            listed.helper("fixture__echo", arguments.clone()).await,
            direct.helper("echo", arguments.clone()).await,
        ] {
            assert_eq!(scene.outcome(&reply).await, expected);
            assert!(reply.text.contains("private-good"), "{reply:?}");
        }
    }
    assert_eq!(scene.upstream.calls().len(), 3);
    for recorded in scene.gateway.streams().await.events::<ActivityEvent>().await {
        match recorded.event.data {
            ActivityEvent::CallStarted(call) => assert_eq!(json!(call.rules), json!(["owner"])),
            ActivityEvent::CallDenied(call) => assert_eq!(call.rule.as_deref(), Some("owner")),
            _ => {}
        }
    }
    scene.upstream.release();
    assert_eq!(scene.attempt(&scene.agent, "fixture.slow").await, "ok ok");
    assert_eq!(files_holding(&scene.gateway.data_dir(), "private-"), [""; 0]);
    assert!(!scene.gateway.log().contains("private-"));
}

#[tokio::test]
async fn a_condition_is_checked_when_it_is_set() {
    let scene = Scene::start().await;
    for (condition, cause) in [
        ("args.owner ==", "Syntax error"),
        ("", "Syntax error"),
        ("arg.owner == 'acme'", "arg is unknown"),
        ("args.owner.beginsWith('a')", "no function beginsWith"),
        ("1 + 1", "true or false"),
        ("args.n < 1e18", "as an integer"),
        (&format!("{}true{}", "(".repeat(1000), ")".repeat(1000)), "arguments.condition"),
        (&format!("{}true{}", "[".repeat(1000), "]".repeat(1000)), "arguments.condition"),
        (&format!("{}1 > 0", "1+".repeat(2000)), "arguments.condition"),
        (&" ".repeat(5000), "at most 4096 bytes"),
    ] {
        let reply = scene.set_rule("bad", json!({"arguments": {"condition": condition}})).await;
        reply.assert_problem(400, "invalid_request", cause);
    }
    let owners: Vec<_> = (0..100).map(|number| format!("args.owner == 'o{number}'")).collect();
    scene.set_rule("long", json!({"arguments": {"condition": owners.join(" || ")}})).await.ok();
    assert_eq!(scene.agent.execute("fixture.echo", json!({"owner": "o99"})).await.verdict(), "ok");
}

#[tokio::test]
async fn an_inexact_number_denies_only_where_the_condition_can_meet_it() {
    let scene = Scene::start().await;
    for (condition, expected) in [
        ("args.owner == 'acme'", "ok ok"),
        ("args['owner'] == 'acme' && args.?owner.hasValue() && !has(args.draft)", "ok ok"),
        ("!has(args.force)", "rule_violated denied rule_violated"),
        ("[1].all(n, {args.owner: n}.acme == 1 && !has(args.force))", "rule_violated denied rule_violated"),
        ("!has(args.mass)", "rule_violated denied rule_failed"),
        ("!args[?'mass'].hasValue()", "rule_violated denied rule_failed"),
        ("!('mass' in args)", "rule_violated denied rule_failed"),
        ("args.all(name, name != 'mass')", "rule_violated denied rule_failed"),
        ("!args[?('ma' + 'ss')].hasValue()", "rule_violated denied rule_failed"),
    ] {
        scene.set_rule("rule", json!({"arguments": {"condition": condition}})).await.ok();
        let arguments = json!({"owner": "acme", "force": true, "mass": 6e24});
        let reply = scene.agent.execute("fixture.echo", arguments).await;
        assert_eq!(scene.outcome(&reply).await, expected, "{condition}");
    }
}
