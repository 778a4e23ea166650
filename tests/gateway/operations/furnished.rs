//! A log with something of every kind in it, and the check that all of that is there.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{
    api::{HTTP, Reply},
    checks::{column, standings},
    gateway::TestGateway,
    provider::{FixtureProvider, MODEL},
    scene::{Scene, labelled_call},
};

pub const SHARED_SECRET: &str = "a-shared-secret";
pub const ACCOUNT_SECRET: &str = "an-account-secret";

/// What the log's users hold.
#[derive(Serialize, Deserialize)]
pub struct Holdings {
    pub admin: String,
    member: String,
    revoked: String,
    model_key: String,
    /// Activity, as it was shown then.
    calls: Vec<Value>,
}

pub async fn furnish(scene: &Scene) -> Holdings {
    let (admin, gateway) = (&scene.admin, &scene.gateway);
    admin.patch("/settings", json!({"retention_days": 36_500})).await.ok();
    let (member, leaver) = (scene.person("member").await, scene.person("auditor").await);
    admin.patch(&format!("/members/{}", member.id), json!({"email": "member@example.com"})).await.ok();
    admin.delete(&format!("/members/{}", leaver.id)).await.ok();
    scene.project("ops", &[&member]).await;
    let revoked = admin.issue(json!({"kind": "api"})).await;
    admin.delete(&format!("/tokens/{}", revoked.id)).await.ok();

    for (name, auth) in
        [("shared", json!({"type": "shared", "token": SHARED_SECRET})), ("own", json!({"type": "personal"}))]
    {
        let url = scene.upstream.url();
        let server = json!({"name": name, "url": url, "projects": ["ops"], "allow": "all", "auth": auth});
        admin.post("/servers", server).await.ok();
    }
    scene.change_server(json!({"allow": ["echo"]})).await;
    let account = member.api.request(Method::PUT, "/servers/own/account");
    Reply::to(account.json(&json!({"token": ACCOUNT_SECRET}))).await.ok();
    scene.set_rule("pace", json!({"rate_limit": {"calls": 1000, "seconds": 1, "per": "member"}})).await.ok();
    scene
        .set_rule("small", json!({"server": "own", "arguments": {"condition": "size(args) < 9"}}))
        .await
        .ok();
    scene.set_rule("ask", json!({"server": "shared", "approval": {}})).await.ok();

    scene.succeed(&member.agent, "own.echo").await;
    member.agent.select("shared.echo").await;
    scene.approve(&scene.approval_in(&member.agent.execute("shared.echo", json!({})).await)).await.ok();
    assert_eq!(scene.attempt(&member.agent, "shared.echo").await, "ok ok");
    assert_eq!(keyed_call(scene).await, "ok");
    assert_eq!(labelled_call(&scene.agent, "fixture.echo", "conversation").await.unwrap().verdict(), "ok");

    let provider = FixtureProvider::start([]).await;
    gateway.add_provider(&provider).await;
    let model_key = gateway.model_key(json!({"budget": {"tokens": 1000, "period": "total"}})).await.secret;
    let chat = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]});
    let request = HTTP.post(format!("{}/v1/chat/completions", gateway.url)).bearer_auth(&model_key);
    Reply::to(request.header("x-session-id", "conversation").json(&chat)).await.ok();
    scene.ended("session=conversation").await;

    let calls = admin.activity("").await;
    assert_eq!(calls.len(), 6);
    Holdings {
        admin: admin.token.clone(),
        member: member.api.token,
        revoked: revoked.secret,
        model_key,
        calls,
    }
}

pub async fn keyed_call(scene: &Scene) -> String {
    scene
        .agent
        .helper("execute_tool", json!({"name": "fixture.echo", "idempotency_key": "once"}))
        .await
        .verdict()
}

impl Holdings {
    /// Nothing here expires, or reaches a server.
    pub async fn assert_all_is_in(&self, gateway: &TestGateway) {
        let (admin, member) = (gateway.api(&self.admin), gateway.api(&self.member));
        let items = async |path| admin.get(path).await.ok()["items"].as_array().unwrap().clone();
        let names = async |path| {
            let mut names = column(&items(path).await, "name");
            names.sort();
            names
        };
        assert_eq!(names("/members").await, ["admin", "member"]);
        assert_eq!(names("/projects").await, ["ops"]);
        assert_eq!(names("/servers").await, ["fixture", "own", "shared"]);
        assert_eq!(names("/rules").await, ["ask", "pace", "small"]);
        assert_eq!(names("/providers").await, ["fixture"]);
        assert_eq!(
            standings(&admin.get("/servers/fixture").await.ok()),
            ["echo allowed", "slow not_allowed"]
        );
        assert!(admin.get("/rules/small").await.text.contains("size(args) < 9"));

        assert_eq!(member.get("/me").await.ok()["email"], "member@example.com");
        assert_eq!(member.get("/servers/own/account").await.ok()["status"], "connected");
        assert_eq!(gateway.api(&self.revoked).get("/me").await.status, 401);
        let models = Reply::to(HTTP.get(format!("{}/v1/models", gateway.url)).bearer_auth(&self.model_key));
        assert!(models.await.ok()["data"].to_string().contains(MODEL));
        assert_eq!(charged_tokens(gateway, &self.admin).await, 15);

        let calls = admin.activity("").await;
        assert_eq!(calls.len(), self.calls.len());
        for (now, then) in calls.iter().zip(&self.calls) {
            then.as_object()
                .unwrap()
                .iter()
                .for_each(|(field, value)| assert_eq!(now[field], *value, "{field}"));
        }
        assert!(admin.get("/sessions/conversation").await.ok().to_string().contains("fixture.echo"));
        let report = gateway.verified().await;
        assert_eq!([&report["replayed"], &report["expired"]], [6, 0]);
        assert!(report["reach"]["sessions"].as_u64().unwrap() > 0);
    }
}

pub async fn charged_tokens(gateway: &TestGateway, admin: &str) -> u64 {
    let tokens = gateway.api(admin).get("/tokens").await.ok();
    tokens["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|key| key["spending"]["charged"]["tokens"].as_u64())
        .sum()
}
