//! toolgate, called through `execute_tool` by a member who is allowed the actions under test.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::{FutureExt, LocalBoxFuture};
use serde_json::json;

use super::{Server, Target};
use crate::{
    common::gateway::{activity_counts, launch, processes},
    load::Route,
    support::{agent::Agent, gateway::TestGateway},
};

const EXECUTE: [&str; 3] =
    [r#"{"name":"execute_tool","arguments":{"name":"bench."#, r#"","arguments":"#, "}}"];

struct Gateway {
    program: TestGateway,
    calls: usize,
}

pub async fn start(upstream: SocketAddr, tools: &[&str]) -> Result<Target> {
    let program = launch().await?;
    let route = route(&program, upstream, tools).await?;
    let processes = processes(&program)?;
    Ok(Target { name: "toolgate", route, processes, server: Box::new(Gateway { program, calls: 0 }) })
}

pub async fn route(program: &TestGateway, upstream: SocketAddr, tools: &[&str]) -> Result<Arc<Route>> {
    let admin = program.admin();
    let url = format!("http://{upstream}/mcp");
    admin
        .post("/servers", json!({"name": "bench", "url": url, "projects": "all", "allow": tools}))
        .await
        .ok();
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let token = admin.issue(json!({"kind": "mcp", "member": member})).await.secret;
    let agent = Agent::connect(&program.url, &token).await;
    for tool in tools {
        agent.select(&format!("bench.{tool}")).await;
    }

    let headers = format!("authorization: Bearer {token}\r\nmcp-session-id: {}\r\n", agent.session);
    Ok(Route::at(program.url.trim_start_matches("http://").parse()?, "/mcp", &headers, EXECUTE))
}

/// How long Activity takes to show every call that was answered before now.
pub async fn lag(program: &TestGateway) -> Result<Duration> {
    let start = Instant::now();
    let newest = program.admin().activity("limit=1").await;
    ensure!(!newest.is_empty(), "Activity is empty");
    Ok(start.elapsed())
}

/// The log must hold two events for each call, and Activity no call that went wrong or is still open.
pub async fn check_record(program: &TestGateway, calls: usize) -> Result<()> {
    lag(program).await?;
    let logged = activity_counts(program).await?;
    let made = HashMap::from(["call.started", "call.finished"].map(|kind| (kind.into(), calls)));
    ensure!(logged == made, "{calls} calls were made, but the log holds {logged:?}");
    let usage = program.admin().get("/usage?by=server").await.ok();
    ensure!(usage["items"][0]["ok"] == calls, "{calls} calls were made, but Activity counts {usage}");
    Ok(())
}

impl Server for Gateway {
    fn settle(&mut self, calls: usize) -> LocalBoxFuture<'_, Result<Option<Duration>>> {
        self.calls += calls;
        async {
            let lag = lag(&self.program).await?;
            check_record(&self.program, self.calls).await.map(|()| Some(lag))
        }
        .boxed_local()
    }
}
