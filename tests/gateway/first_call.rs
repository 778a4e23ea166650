//! The way from a new gateway to a first call, by the commands that the README gives.

use serde_json::json;

use crate::support::{
    agent::Agent,
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
};

#[tokio::test]
async fn three_commands_lead_to_a_call_in_activity() {
    let upstream = FixtureUpstream::start([Tool::new("send_message"), Tool::new("list_channels")]).await;
    let gateway = TestGateway::start().await;

    let added =
        gateway.cli(&["server", "add", "chat", &upstream.url(), "--projects", "all", "--allow", "all"]).await;
    assert!(added.contains("2 of 2 tools allowed") && added.contains("toolgate token create"), "{added}");
    let settings = gateway.cli(&["token", "create"]).await;
    for expected in
        ["claude mcp add", "Cursor", "VS Code", "[mcp_servers.toolgate]", &format!("{}/mcp", gateway.url)]
    {
        assert!(settings.contains(expected), "{expected} is not in {settings}");
    }

    let agent =
        Agent::connect(&gateway.url, settings.lines().find(|line| line.starts_with("tg_mcp_")).unwrap())
            .await;
    assert_eq!(agent.search(json!({"query": "send a message"})).await[0]["name"], "chat.send_message");
    let reply = agent.execute("chat.send_message", json!({"text": "hello"})).await;
    assert_eq!(reply.verdict(), "ok");
    assert_eq!(upstream.calls()[0].arguments.as_ref().unwrap().get(), r#"{"text":"hello"}"#);

    let activity = gateway.cli(&["activity"]).await;
    let row: Vec<&str> = activity.lines().nth(1).unwrap().split_whitespace().collect();
    for expected in ["chat.send_message", "ok", "admin", reply.header("x-request-id")] {
        assert!(row.contains(&expected), "{expected} is not in {activity}");
    }
}

#[tokio::test]
async fn a_session_and_its_selections_outlast_a_restart() {
    let upstream = FixtureUpstream::start([Tool::new("echo")]).await;
    let mut gateway = TestGateway::start().await;
    gateway.add_server("fixture", &upstream).await;
    let agent = gateway.agent().await;
    agent.select("fixture.echo").await;

    gateway.restart().await;

    assert_eq!(agent.execute("fixture.echo", json!({})).await.verdict(), "ok");
    assert_eq!(gateway.admin().activity("status=ok").await.len(), 1);
}

#[tokio::test]
async fn a_member_reaches_a_project_server_only_while_every_rule_lets_them() {
    let upstream = FixtureUpstream::start([Tool::new("echo")]).await;
    let gateway = TestGateway::start().await;
    let admin = gateway.admin();
    admin.post("/projects", json!({"name": "ops"})).await.ok();
    admin.post("/servers", json!({"name": "fixture", "url": upstream.url(), "projects": ["ops"]})).await.ok();
    admin.patch("/servers/fixture", json!({"allow": ["echo"]})).await.ok();
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let membership = format!("/projects/ops/members/{member}");
    admin.put(&membership).await.ok();
    let token = admin.issue(json!({"kind": "mcp", "member": member})).await;
    let agent = Agent::connect(&gateway.url, &token.secret).await;
    agent.select("fixture.echo").await;

    assert_eq!(agent.execute("fixture.echo", json!({})).await.verdict(), "ok");
    admin.delete(&membership).await.ok();
    assert_eq!(agent.execute("fixture.echo", json!({})).await.verdict(), "search_required");
    admin.delete(&format!("/tokens/{}", token.id)).await.ok();
    assert_eq!(agent.execute("fixture.echo", json!({})).await.status, 401);

    let reasons: Vec<_> = admin.activity("").await.iter().map(|call| call["reason"].clone()).collect();
    assert_eq!(json!(reasons), json!(["token_revoked", "no_project_access", null]));
    assert_eq!(upstream.calls().len(), 1);
}
