//! toolgate, called through `execute_tool` by a member who is allowed the one action.

use std::{
    collections::HashMap,
    net::SocketAddr,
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

const EXECUTE: [&str; 2] = [r#"{"name":"execute_tool","arguments":{"name":"bench.echo","arguments":"#, "}}"];

struct Gateway {
    program: TestGateway,
    calls: usize,
}

pub async fn start(upstream: SocketAddr) -> Result<Target> {
    let program = launch().await?;
    let admin = program.admin();
    let url = format!("http://{upstream}/mcp");
    admin
        .post("/servers", json!({"name": "bench", "url": url, "projects": "all", "allow": ["echo"]}))
        .await
        .ok();
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let token = admin.issue(json!({"kind": "mcp", "member": member})).await.secret;
    let agent = Agent::connect(&program.url, &token).await;
    agent.select("bench.echo").await;

    let headers = format!("authorization: Bearer {token}\r\nmcp-session-id: {}\r\n", agent.session);
    Ok(Target {
        name: "toolgate",
        route: Route::new(program.url.trim_start_matches("http://").parse()?, &headers, EXECUTE),
        processes: processes(&program)?,
        server: Box::new(Gateway { program, calls: 0 }),
    })
}

impl Server for Gateway {
    fn settle(&mut self, calls: usize) -> LocalBoxFuture<'_, Result<Option<Duration>>> {
        self.calls += calls;
        async {
            // Activity answers only once it shows every call that was answered before.
            let start = Instant::now();
            let newest = self.program.admin().activity("limit=1").await;
            let lag = start.elapsed();
            ensure!(
                newest.first().is_some_and(|call| call["status"] == "ok"),
                "Activity ends with {newest:?}"
            );

            let logged = activity_counts(&self.program).await?;
            let made = HashMap::from(["call.started", "call.finished"].map(|kind| (kind.into(), self.calls)));
            ensure!(logged == made, "{} calls were made, but the log holds {logged:?}", self.calls);
            Ok(Some(lag))
        }
        .boxed_local()
    }
}
