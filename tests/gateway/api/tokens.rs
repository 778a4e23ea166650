//! Tokens: who issues them, and when they stop working.

use std::time::Duration;

use serde_json::json;
use toolgate_events::now;

use crate::support::{agent::Agent, checks::column, scene::Scene, upstream::Tool, wait::until};

#[tokio::test]
async fn members_issue_list_and_revoke_their_own_tokens() {
    let scene = Scene::of([]).await;
    let member = scene.person("member").await;
    scene.project("alpha", &[]).await;
    let token = member.api.issue(json!({"kind": "api"})).await;
    let listed = member.api.get("/tokens").await;
    assert_eq!(column(listed.ok()["items"].as_array().unwrap(), "member"), [&*member.id; 3]);
    assert!(listed.text.contains(&token.id) && !listed.text.contains(&token.secret));
    let foreign = member.api.post("/tokens", json!({"kind": "mcp", "name": "new", "project": "alpha"})).await;
    foreign.assert_problem(400, "invalid_request", "alpha");

    let api = scene.gateway.api(&token.secret);
    assert_eq!(api.get("/me").await.ok()["id"], member.id);
    member.api.delete(&format!("/tokens/{}", token.id)).await.ok();
    api.get("/me").await.assert_problem(401, "unauthorized", "revoked");
    assert!(!member.api.get("/tokens").await.text.contains(&token.id));
}

#[tokio::test]
async fn a_token_stops_at_its_expiry() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let expiry = now() + Duration::from_secs(4);
    let issue = async |kind| scene.admin.issue(json!({"kind": kind, "expires_at": expiry})).await.secret;
    let (api, agent) = (
        scene.gateway.api(&issue("api").await),
        Agent::connect(&scene.gateway.url, &issue("mcp").await).await,
    );
    scene.succeed(&agent, "fixture.echo").await;

    until("the token to expire", async || api.get("/me").await.status != 200).await;
    assert!(now() >= expiry);
    api.get("/me").await.assert_problem(401, "unauthorized", "expired");
    agent.execute("fixture.echo", json!({})).await.assert_rpc_error(401, -32600, "expired");
    assert_eq!(scene.ended("status=denied").await["reason"], "token_expired");
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn a_member_cannot_issue_a_token_that_outlasts_their_own() {
    let gateway = crate::support::gateway::TestGateway::start().await;
    let member = gateway.admin().add_member(json!({"name": "member-1"})).await;
    let (sooner, own) = ("2098-01-01T00:00:00Z", "2099-01-01T00:00:00Z");
    let token = gateway.admin().issue(json!({"kind": "api", "member": member, "expires_at": own})).await;
    for (asked, given) in [(None, own), (Some("2100-01-01T00:00:00Z"), own), (Some(sooner), sooner)] {
        let body = json!({"kind": "mcp", "name": "agent", "expires_at": asked});
        assert_eq!(gateway.api(&token.secret).post("/tokens", body).await.ok()["expires_at"], given);
    }
}
