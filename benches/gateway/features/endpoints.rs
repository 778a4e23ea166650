//! The three MCP endpoints in both eras, each kind of upstream, and rules on calls.

use anyhow::Result;
use serde_json::{Value, json};

use super::Trial;
use crate::{
    organization::{ACTION, Organization},
    support::{
        agent::{execution, message, tool_call},
        peers::{self, EVERYTHING, HttpPeer},
        upstream::{FixtureUpstream, MODERN, Tool},
    },
};

/// Only an echo of the payload holds it.
pub const ECHOED: &str = "than the last one";

pub async fn measure(trial: &mut Trial, organization: &Organization) -> Result<()> {
    helpers(trial, organization).await?;
    listed(trial, organization).await?;
    upstreams(trial, organization).await?;
    rules(trial, organization).await
}

async fn helpers(trial: &mut Trial, Organization { agent, .. }: &Organization) -> Result<()> {
    let modern = agent.modern("");
    let context = modern.call("search_tools", json!({"name": ACTION})).await.text_block()["context"].take();
    for (name, helper, mut arguments, expected) in [
        ("search", "search_tools", json!({"query": "archive a shipment"}), "archive_shipment"),
        ("look-up", "search_tools", json!({"name": ACTION}), "as its owner"),
        ("connections", "connections", json!({}), "made-up-0"),
        ("execute", "execute_tool", json!({"name": ACTION, "arguments": trial.payload}), ECHOED),
    ] {
        let body = tool_call(helper, &arguments);
        trial
            .time(&format!("`/mcp` {name}, with a session"), expected, async |_| {
                agent.send(body.clone()).await
            })
            .await?;
        if helper != "connections" {
            arguments["context"] = context.clone();
        }
        let request = modern.request("tools/call", json!({"name": helper, "arguments": arguments}));
        trial
            .time(&format!("`/mcp` {name}, 2026-07-28"), expected, async |_| super::again(&request).await)
            .await?;
    }
    Ok(())
}

async fn listed(trial: &mut Trial, Organization { gateway, agent, .. }: &Organization) -> Result<()> {
    let (server, tool) = ACTION.split_once('.').unwrap_or_default();
    gateway
        .admin()
        .patch(&format!("/servers/{server}"), json!({"resources": true, "prompts": true}))
        .await
        .ok();
    for (path, name) in
        [("/tools".into(), format!("{server}__{tool}")), (format!("/servers/{server}"), tool.into())]
    {
        let endpoint = format!("`/mcp{}`", path.replace(server, "NAME"));
        trial.time(&format!("{endpoint} initialize"), "-", async |_| agent.at(&path).await.session).await?;
        let (legacy, modern) = (agent.at(&path).await, agent.modern(&path));
        let mut methods = vec![
            ("tools/list", json!({}), tool),
            ("tools/call", json!({"name": name, "arguments": trial.payload}), ECHOED),
        ];
        if path != "/tools" {
            methods.push(("resources/read", json!({"uri": "fixture://note"}), "contents"));
            methods.push(("prompts/get", json!({"name": "greet"}), "messages"));
        }
        for (method, params, expected) in methods {
            let (body, request) = (message(method, &params), modern.request(method, params));
            let name = format!("{endpoint} {method}");
            trial
                .time(&format!("{name}, with a session"), expected, async |_| legacy.send(body.clone()).await)
                .await?;
            trial
                .time(&format!("{name}, 2026-07-28"), expected, async |_| super::again(&request).await)
                .await?;
        }
    }
    Ok(())
}

async fn upstreams(trial: &mut Trial, Organization { gateway, agent, .. }: &Organization) -> Result<()> {
    let (http, sse) =
        tokio::join!(HttpPeer::start(EVERYTHING, "streamableHttp"), HttpPeer::start(EVERYTHING, "sse"));
    let modern = FixtureUpstream::start([Tool::new("echo")]).await;
    modern.configure(|settings| settings.version = MODERN);
    for (name, mut server) in [
        ("modern", json!({"url": modern.url()})),
        ("node-http", json!({"url": http.url})),
        ("node-sse", json!({"url": sse.url, "transport": "sse"})),
        ("node-stdio", peers::node_server(&[EVERYTHING, "stdio"])),
    ] {
        (server["name"], server["projects"], server["allow"]) = (name.into(), "all".into(), "all".into());
        gateway.admin().post("/servers", server).await.ok();
        let action = format!("{name}.echo");
        agent.select(&action).await;
        let body = execution(&action, json!({"message": trial.payload.to_string()}));
        trial
            .time(&format!("A call to a {name} upstream"), ECHOED, async |_| agent.send(body.clone()).await)
            .await?;
        gateway.admin().delete(&format!("/servers/{name}")).await;
    }
    Ok(())
}

async fn rules(trial: &mut Trial, Organization { gateway, agent, .. }: &Organization) -> Result<()> {
    let (admin, body) = (gateway.admin(), execution(ACTION, &trial.payload));
    agent.select(ACTION).await;
    let set = async |rule: Value| {
        super::again(&admin.request(reqwest::Method::PUT, "/rules/trial").json(&rule)).await.ok()
    };
    for (name, rule, expected) in [
        ("a rate limit", json!({"rate_limit": {"calls": 1000, "seconds": 60, "per": "member"}}), ECHOED),
        ("a condition on one argument", json!({"arguments": {"condition": "args.title == 'x'"}}), ECHOED),
        (
            "a condition on each row",
            json!({"arguments": {"condition": "args.rows.all(row, row.id >= 0)"}}),
            ECHOED,
        ),
        ("a demand for approval", json!({"approval": {}}), "approval_required"),
    ] {
        set(rule).await;
        trial
            .time(&format!("A call under {name}"), expected, async |_| agent.send(body.clone()).await)
            .await?;
    }
    admin.delete("/rules/trial").await;
    let keyed = body.replacen(r#""arguments":{"name""#, r#""arguments":{"idempotency_key":"KEY","name""#, 1);
    let call = async |number: usize| agent.send(keyed.replacen("KEY", &format!("key-{number}"), 1)).await;
    trial.time("A call with an idempotency key", ECHOED, call).await
}
