//! A gateway, an upstream and an agent that is ready to call it.

use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{
    agent::{Agent, execution},
    api::{HTTP, Reply},
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

/// The agent has selected `fixture.echo`, and `fixture.slow`, which answers once the upstream is released.
pub struct Scene {
    pub gateway: TestGateway,
    pub upstream: FixtureUpstream,
    pub agent: Agent,
}

impl Scene {
    pub async fn start() -> Self {
        Self::around(TestGateway::start().await).await
    }

    pub async fn around(gateway: TestGateway) -> Self {
        let upstream = FixtureUpstream::start([Tool::new("echo"), Tool::new("slow")]).await;
        upstream.hold("slow");
        gateway.add_server("fixture", &upstream).await;
        let agent = gateway.agent().await;
        agent.select("fixture.echo").await;
        agent.select("fixture.slow").await;
        Self { gateway, upstream, agent }
    }

    pub async fn echo(&self) -> String {
        self.agent.execute("fixture.echo", json!({})).await.verdict()
    }

    /// Returns once the upstream has the call, which is labelled `slow`.
    pub async fn begin_slow_call(&self) -> JoinHandle<Option<Reply>> {
        let (agent, earlier) = (self.agent.clone(), self.upstream.calls().len());
        let call = tokio::spawn(async move { labelled_call(&agent, "fixture.slow", "slow").await });
        self.upstream.wait_for("tools/call", earlier + 1).await;
        call
    }

    /// The status and the reason of each call that matches an Activity query, newest first.
    pub async fn outcomes(&self, query: &str) -> Value {
        let calls = self.gateway.admin().activity(query).await;
        calls.iter().map(|call| json!([call["status"], call["reason"]])).collect()
    }

    pub async fn probe(&self, path: &str) -> u16 {
        Reply::to(HTTP.get(format!("{}{path}", self.gateway.url))).await.status
    }

    pub async fn until_ready(&self) {
        until("readiness", async || self.probe("/readyz").await == 200).await;
    }
}

/// The upstream sees the label as an argument, and the log as the correlation id. `None` if no reply came.
pub async fn labelled_call(agent: &Agent, action: &str, label: &str) -> Option<Reply> {
    let request = agent.request(reqwest::Method::POST).header("x-session-id", label);
    Reply::try_to(request.body(execution(action, json!({"label": label})))).await.ok()
}
