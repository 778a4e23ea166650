//! A gateway, an upstream and an agent that is ready to call it.

use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{
    agent::{Agent, execution},
    api::{Api, HTTP, Reply},
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

/// The gateway's one server, `fixture`, is open to all and allows all. The agent is the admin's.
pub struct Scene {
    pub gateway: TestGateway,
    pub upstream: FixtureUpstream,
    pub admin: Api,
    pub agent: Agent,
}

impl Scene {
    pub async fn start() -> Self {
        Self::around(TestGateway::start().await).await
    }

    /// The agent has selected `fixture.echo`, and `fixture.slow`, which answers once the upstream is released.
    pub async fn around(gateway: TestGateway) -> Self {
        let scene = Self::serving(gateway, [Tool::new("echo"), Tool::new("slow")]).await;
        scene.upstream.hold("slow");
        scene.agent.select("fixture.echo").await;
        scene.agent.select("fixture.slow").await;
        scene
    }

    /// The server has these tools, and the agent has selected none.
    pub async fn of(tools: impl IntoIterator<Item = Tool>) -> Self {
        Self::with_flags(&[], tools).await
    }

    pub async fn with_flags(flags: &[&str], tools: impl IntoIterator<Item = Tool>) -> Self {
        Self::serving(TestGateway::start_with(flags).await, tools).await
    }

    async fn serving(gateway: TestGateway, tools: impl IntoIterator<Item = Tool>) -> Self {
        let upstream = FixtureUpstream::start(tools).await;
        gateway.add_server("fixture", &upstream).await;
        Self { admin: gateway.admin(), agent: gateway.agent().await, gateway, upstream }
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
