//! What tests often do in a scene: add people, change the server, and follow a call into Activity.

use serde_json::{Value, json};

use super::{
    agent::Agent,
    api::{Api, HTTP, Reply},
    scene::Scene,
    upstream::Tool,
    wait::until,
};

/// A member, with an API token and an agent.
pub struct Person {
    pub id: String,
    pub api: Api,
    pub agent: Agent,
}

impl Scene {
    /// Adds a member who has this role, and is named after it.
    pub async fn person(&self, role: &str) -> Person {
        let id = self.admin.add_member(json!({"name": role, "role": role})).await;
        let api = self.gateway.api(&self.admin.issue(json!({"kind": "api", "member": id})).await.secret);
        let agent = Agent::connect(&self.gateway.url, &api.issue(json!({"kind": "mcp"})).await.secret).await;
        Person { id, api, agent }
    }

    /// Creates a project that holds these members.
    pub async fn project(&self, name: &str, members: &[&Person]) {
        self.admin.post("/projects", json!({"name": name})).await.ok();
        for member in members {
            self.admin.put(&format!("/projects/{name}/members/{}", member.id)).await.ok();
        }
    }

    pub async fn server(&self) -> Value {
        self.admin.get("/servers/fixture").await.ok()
    }

    pub async fn change_server(&self, change: Value) -> Value {
        self.admin.patch("/servers/fixture", change).await.ok()
    }

    pub async fn refresh(&self) -> Reply {
        self.admin.post("/servers/fixture/refresh", json!({})).await
    }

    /// Has the upstream list these tools from now on, and the gateway fetch them.
    pub async fn relist(&self, tools: impl IntoIterator<Item = Tool>) -> Value {
        self.upstream.configure(|settings| settings.tools = tools.into_iter().collect());
        self.refresh().await.ok()
    }

    /// It stays the same for as long as no rule changes.
    pub async fn revision(&self) -> u64 {
        Reply::to(HTTP.get(format!("{}/readyz", self.gateway.url))).await.ok()["revision"].as_u64().unwrap()
    }

    /// The newest Activity item for a query, once it has ended.
    pub async fn ended(&self, query: &str) -> Value {
        let newest = async || self.admin.activity(query).await.into_iter().next();
        until(query, async || newest().await.is_some_and(|item| item["status"] != "running")).await;
        newest().await.unwrap()
    }

    /// What the agent was told, then Activity's status and reason: `search_required denied not_selected`.
    pub async fn outcome(&self, reply: &Reply) -> String {
        let item = self.ended(&format!("request_id={}", reply.header("x-request-id"))).await;
        let recorded = [&item["status"], &item["reason"]].into_iter().filter_map(Value::as_str);
        recorded.fold(reply.verdict(), |words, word| format!("{words} {word}"))
    }

    /// The outcome of a call with no arguments.
    pub async fn attempt(&self, agent: &Agent, action: &str) -> String {
        self.outcome(&agent.execute(action, json!({})).await).await
    }

    /// Searches for an action, then calls it, which must succeed.
    pub async fn succeed(&self, agent: &Agent, action: &str) {
        agent.select(action).await;
        assert_eq!(self.attempt(agent, action).await, "ok ok", "{action}");
    }
}
