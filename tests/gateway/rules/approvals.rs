//! Approvals.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{APPROVALS, copy_entries};
use crate::{
    privacy::files_holding,
    support::{
        agent::execution,
        browser::Browser,
        scene::Scene,
        upstream::{Behaviour, MODERN, Tool},
        wait::until,
    },
};

async fn scene(terms: Value) -> Scene {
    let scene = Scene::start().await;
    scene.set_rule("ask", json!({"server": "fixture", "approval": terms})).await.ok();
    scene
}

async fn ask(scene: &Scene, arguments: Value) -> String {
    scene.approval_in(&scene.agent.execute("fixture.echo", arguments).await)
}

/// Whether NATS still holds an entry with long arguments.
async fn holds_arguments(scene: &Scene) -> bool {
    scene.gateway.streams().await.entries(APPROVALS).await.iter().any(|entry| entry.payload.len() > 2000)
}

#[tokio::test]
async fn an_approval_survives_restarts_and_lets_the_same_call_pass_once() {
    let mut scene = scene(json!({})).await;
    let other_token = scene.gateway.agent().await;
    other_token.select("fixture.echo").await;
    let revision = scene.revision().await;
    let exact =
        format!("{{\"n\":12345678901234567890123,\"to\":\"a  \u{202e}é{}\"}}", "private-".repeat(300));
    let agent = scene.agent.clone();
    let call = async || agent.send(execution("fixture.echo", &exact)).await;
    let id = scene.approval_in(&call().await);
    scene.gateway.restart().await;
    assert_eq!(scene.approval_in(&call().await), id);
    assert!(scene.gateway.cli(&["approval", "list"]).await.contains(&id));
    assert!(
        scene.gateway.cli(&["approval", "show", &id]).await.contains(&exact.replace('\u{202e}', "\\u202e"))
    );
    assert_eq!(files_holding(&scene.gateway.data_dir(), "private-"), [""; 0]);

    assert!(holds_arguments(&scene).await);
    scene.gateway.cli(&["approval", "approve", &id]).await;
    assert!(!holds_arguments(&scene).await);
    let approved = scene.gateway.streams().await.entries(APPROVALS).await.remove(0);
    scene.gateway.restart().await;
    let altered = agent.send(execution("fixture.echo", exact.replace("123,", "124,"))).await;
    assert_ne!(scene.approval_in(&altered), id);
    assert_ne!(scene.approval_in(&other_token.send(execution("fixture.echo", &exact)).await), id);
    scene.approval_in(&agent.send(execution("fixture.slow", &exact)).await);
    assert!(scene.upstream.calls().is_empty());

    join_all((0..8).map(|_| call())).await;
    copy_entries(&scene.gateway, APPROVALS).await;
    scene
        .gateway
        .streams()
        .await
        .publish(&approved.subject, Default::default(), approved.payload.to_vec())
        .await;
    scene.gateway.restart().await;
    assert_ne!(scene.approval_in(&call().await), id);
    let sent: Vec<_> =
        scene.upstream.calls().into_iter().map(|call| call.arguments.unwrap().to_string()).collect();
    assert_eq!(sent, [exact.as_str()]);
    scene.approve(&id).await.assert_problem(409, "already_settled", "used");
    assert_eq!(scene.revision().await, revision);
}

#[tokio::test]
async fn only_the_caller_or_an_admin_decides_and_a_rule_can_demand_a_second_person() {
    let scene = scene(json!({})).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    member.agent.select("fixture.echo").await;
    let call = async || member.agent.execute("fixture.echo", json!({})).await;
    let admins = ask(&scene, json!({})).await;
    for api in [&member.api, &auditor.api] {
        assert_eq!(api.get("/approvals").await.ok()["items"], json!([]));
        assert_eq!(api.get(&format!("/approvals/{admins}")).await.status, 404);
        assert_eq!(api.post(&format!("/approvals/{admins}/approve"), json!({})).await.status, 404);
    }
    let own = async |id: &str| member.api.post(&format!("/approvals/{id}/approve"), json!({})).await;
    own(&scene.approval_in(&call().await)).await.ok();

    scene.set_rule("strict", json!({"approval": {"second_person": true}})).await.ok();
    let id = scene.approval_in(&call().await);
    own(&id).await.assert_problem(403, "forbidden", "other than its caller");
    assert_eq!(scene.approve(&ask(&scene, json!({})).await).await.status, 403);
    scene.gateway.cli(&["approval", "reject", &id]).await;
    assert_eq!(scene.outcome(&call().await).await, "approval_rejected denied approval_rejected");
    scene.approve(&scene.approval_in(&call().await)).await.ok();
    assert_eq!(call().await.verdict(), "ok");
}

#[tokio::test]
async fn an_approved_call_is_authorized_again_and_bound_to_its_definition() {
    let scene = scene(json!({})).await;
    scene.approve(&ask(&scene, json!({})).await).await.ok();
    scene.relist([crate::support::checks::described("echo", "Changed")]).await;
    scene.agent.select("fixture.echo").await;
    scene.approve(&ask(&scene, json!({})).await).await.ok();
    scene.change_server(json!({"allow": []})).await;
    assert_eq!(scene.echo().await, "search_required");
    assert!(scene.upstream.calls().is_empty());
}

#[tokio::test]
async fn approvals_expire_and_are_bounded() {
    let scene = scene(json!({"seconds": 3})).await;
    let granted = ask(&scene, json!({})).await;
    scene.approve(&granted).await.ok();
    let waiting = ask(&scene, json!({"text": "x".repeat(3000)})).await;
    until("the arguments to be destroyed", async || !holds_arguments(&scene).await).await;
    scene.approve(&waiting).await.assert_problem(409, "already_settled", "expired");

    scene.set_rule("ask", json!({"approval": {}})).await.ok();
    assert_ne!(ask(&scene, json!({})).await, granted);
    for number in 1..20 {
        ask(&scene, json!({"n": number})).await;
    }
    let call = async |arguments| scene.agent.execute("fixture.echo", arguments).await;
    assert_eq!(scene.outcome(&call(json!({"n": 20})).await).await, "rate_limited denied too_many_approvals");
    call(json!({"text": "x".repeat(300_000)})).await.assert_refusal("invalid_arguments", "at most");
    scene.approve(&ask(&scene, json!({"n": 1})).await).await.ok();
    ask(&scene, json!({"n": 20})).await;
}

#[tokio::test]
async fn an_approved_call_continues_once_and_an_unapproved_one_not_at_all() {
    let scene = Scene::speaking(MODERN, [Tool::new("ask").does(Behaviour::Elicit)]).await;
    let client = scene.agent.modern("/servers/fixture");
    let call = async || client.call("ask", json!({})).await;
    let resume = async |state: &Value| {
        let answers = json!({"name": {"action": "accept", "content": {"name": "caller"}}});
        let params =
            json!({"name": "ask", "arguments": {}, "requestState": state, "inputResponses": answers});
        client.ask("tools/call", params).await
    };
    let unapproved = call().await.ok()["result"]["requestState"].take();
    scene.set_rule("ask", json!({"approval": {}})).await.ok();
    assert_eq!(resume(&unapproved).await.json()["error"]["code"], -32602);
    scene.approve(&scene.approval_in(&call().await)).await.ok();
    let state = call().await.ok()["result"]["requestState"].take();
    assert_eq!([resume(&state).await.verdict(), resume(&state).await.verdict()], ["ok", "duplicate_call"]);
}

#[tokio::test]
async fn the_link_shows_the_arguments_as_text_and_takes_a_decision() {
    let scene = scene(json!({})).await;
    let (browser, stranger) =
        (Browser::signed_in(&scene.admin).await, Browser::signed_in(&scene.person("member").await.api).await);
    let arguments = json!({"text": "<b>bold"});
    for (granted, shown, verdict) in
        [("false", "is rejected", "approval_rejected"), ("true", "Approved.", "ok")]
    {
        let link = format!("{}/approvals/{}", scene.gateway.url, ask(&scene, arguments.clone()).await);
        Browser::default().get(&link).await.assert_page(401, "Sign in first");
        stranger.get(&link).await.assert_page(404, "no such approval");
        browser.get(&link).await.assert_page(200, "&#60;b&#62;bold");
        assert_eq!(browser.post(&link, &[("granted", granted)]).await.status, 403);
        assert_eq!(browser.submit(&link, &[("granted", granted)]).await.status, 303);
        browser.get(&link).await.assert_page(200, shown);
        assert_eq!(scene.agent.execute("fixture.echo", arguments.clone()).await.verdict(), verdict);
    }
}
