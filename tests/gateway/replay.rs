//! For random histories of commands, the live views, a restart and a fold of the streams all agree.

use std::collections::BTreeSet;

use chrono::SecondsFormat;
use fastrand::Rng;
use serde_json::{Value, json};
use toolgate_events::now;
use toolgate_projections::{ControlView, SessionView, authorize};

use crate::support::{
    agent::Agent,
    api::Reply,
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

const STEPS: usize = 60;
const PROJECTS: [&str; 2] = ["ops", "sales"];
const SERVERS: [&str; 2] = ["chat", "wiki"];
const TOOLS: [&str; 3] = ["read", "write", "erase"];

struct World {
    random: Rng,
    gateway: TestGateway,
    upstream: FixtureUpstream,
    members: Vec<String>,
    /// Each with its token's id.
    agents: Vec<(String, Agent)>,
}

fn actions() -> impl Iterator<Item = String> {
    SERVERS.into_iter().flat_map(|server| TOOLS.map(|tool| format!("{server}.{tool}")))
}

fn scope(random: &mut Rng, names: &[&str]) -> Value {
    if random.u8(..3) == 0 {
        json!("all")
    } else {
        names.iter().copied().filter(|_| random.u8(..3) > 0).collect()
    }
}

impl World {
    async fn new(seed: u64) -> Self {
        let upstream = FixtureUpstream::start(TOOLS.map(Tool::new)).await;
        let gateway = TestGateway::start().await;
        let mut members = Vec::new();
        for (project, server) in PROJECTS.into_iter().zip(SERVERS) {
            gateway.admin().post("/projects", json!({"name": project})).await.ok();
            gateway.add_server(server, &upstream).await;
            members.push(gateway.admin().add_member(json!({"name": format!("member-{project}")})).await);
        }
        Self { random: Rng::with_seed(seed), gateway, upstream, members, agents: Vec::new() }
    }

    /// One command, which the gateway may well refuse.
    async fn command(&mut self) -> Reply {
        let (admin, random) = (self.gateway.admin(), &mut self.random);
        let (project, name) = (random.choice(PROJECTS).unwrap(), random.choice(SERVERS).unwrap());
        let member = random.choice(&self.members).unwrap();
        let (server, membership) =
            (format!("/servers/{name}"), format!("/projects/{project}/members/{member}"));
        let url = format!("{}?v={}", self.upstream.url(), random.u8(..));
        match random.u8(..24) {
            0 | 1 => admin.post("/projects", json!({"name": project})).await,
            2 => admin.delete(&format!("/projects/{project}")).await,
            3..=5 => admin.put(&membership).await,
            6 => admin.delete(&membership).await,
            7 => admin.patch(&format!("/members/{member}"), json!({"disabled": random.u8(..3) == 0})).await,
            8 | 9 => {
                admin
                    .post("/servers", json!({"name": name, "url": url, "projects": "all", "allow": TOOLS}))
                    .await
            }
            10 => admin.delete(&server).await,
            11..=13 => admin.patch(&server, json!({"allow": scope(random, &TOOLS)})).await,
            14 | 15 => admin.patch(&server, json!({"projects": scope(random, &PROJECTS)})).await,
            16 => admin.patch(&server, json!({"url": url})).await,
            17 | 18 => {
                let tools = TOOLS.map(|tool| {
                    Tool::defined(json!({"name": tool, "description": random.bool().to_string()}))
                });
                self.upstream.configure(|settings| settings.tools = tools[random.usize(..2)..].to_vec());
                // Both, so that the listing at the next start finds nothing new.
                admin.post("/servers/chat/refresh", json!({})).await;
                admin.post("/servers/wiki/refresh", json!({})).await
            }
            19 => {
                let tool = admin.get(&server).await.json()["tools"][0].clone();
                let tools = json!({tool["name"].as_str().unwrap_or("read"): tool["digest"]});
                admin.post(&format!("{server}/accept"), json!({"tools": tools})).await
            }
            20 if !self.agents.is_empty() => {
                admin.delete(&format!("/tokens/{}", random.choice(&self.agents).unwrap().0)).await
            }
            _ => {
                let project = random.bool().then_some(project);
                let token = json!({"kind": "mcp", "name": "test", "member": member, "project": project});
                let reply = admin.post("/tokens", token).await;
                let text = |field: &str| reply.json()[field].as_str().unwrap().to_owned();
                if reply.status == 201 {
                    self.agents.push((text("id"), Agent::connect(&self.gateway.url, &text("token")).await));
                }
                reply
            }
        }
    }

    /// Lets one agent search, and executes all that it is shown. Returns how many that were.
    async fn search_and_execute(&mut self) -> usize {
        let Some((_, agent)) = self.random.choice(&self.agents) else { return 0 };
        let reply = agent.helper("search_tools", json!({"query": self.random.choice(TOOLS)})).await;
        if matches!(reply.status, 401 | 403) {
            return 0;
        }
        let shown = reply.text_block()["actions"].as_array().unwrap().clone();
        for action in &shown {
            assert_eq!(
                agent.execute(action["name"].as_str().unwrap(), json!({})).await.verdict(),
                "ok",
                "{action}"
            );
        }
        shown.len()
    }

    /// Every agent tries every action, and must fare as a fold of the streams predicts.
    async fn try_everything(&self) -> Vec<bool> {
        let (streams, mut view, sessions) =
            (self.gateway.streams().await, ControlView::default(), SessionView::default());
        for recorded in streams.events().await {
            view.apply(&recorded).unwrap();
        }
        streams.events().await.iter().for_each(|recorded| sessions.apply(&recorded.event));
        assert_eq!(self.gateway.admin().get("/settings").await.ok()["revision"], view.revision);

        let mut passed = Vec::new();
        for (token, agent) in &self.agents {
            let token = token.parse().unwrap();
            let context = sessions.enter(agent.session.parse().unwrap(), token, now()).unwrap();
            for action in actions() {
                let predicted = authorize(&view, token, &action, now())
                    .and_then(|permit| context.selection(permit, now()));
                let reply = agent.execute(&action, json!({})).await;
                assert_eq!(
                    reply.status == 200 && reply.verdict() == "ok",
                    predicted.is_ok(),
                    "{action}: {predicted:?}"
                );
                passed.push(predicted.is_ok());
            }
        }
        passed
    }

    async fn answers(&self) -> Vec<Value> {
        let admin = self.gateway.admin();
        until("the listings", async || !admin.get("/servers").await.text.contains(r#""status":"listing""#))
            .await;
        let mut answers = Vec::new();
        for path in ["/servers", "/projects", "/members", "/tokens", "/activity?limit=1000"] {
            answers.append(admin.get(path).await.ok()["items"].as_array_mut().unwrap());
        }
        // When this process last listed a server is not in the log.
        answers.iter_mut().for_each(|item| drop(item.as_object_mut().unwrap().remove("listed_at")));
        answers
    }
}

#[tokio::test]
async fn live_views_equal_replayed_views_and_search_shows_only_what_runs() {
    let (mut shown, mut passed) = (0, Vec::new());
    for seed in 0..3 {
        println!("seed {seed}");
        let mut world = World::new(seed).await;
        for _ in 0..STEPS {
            let reply = world.command().await;
            assert!(reply.status < 500, "{reply:?}");
            shown += world.search_and_execute().await;
        }
        let (live, answers) = (world.try_everything().await, world.answers().await);

        world.gateway.restart().await;

        assert_eq!(world.answers().await, answers);
        assert_eq!(world.try_everything().await, live);
        passed.extend(live);
    }
    assert!(shown > 20 && passed.contains(&true) && passed.contains(&false), "too tame: {shown}, {passed:?}");
}

impl World {
    /// Each token and action with which a search and a call succeed now.
    async fn what_passes(&self) -> BTreeSet<(String, String)> {
        let mut passed = BTreeSet::new();
        for ((token, agent), action) in
            self.agents.iter().flat_map(|agent| actions().map(move |action| (agent, action)))
        {
            agent.helper("search_tools", json!({"name": action})).await;
            let reply = agent.execute(&action, json!({})).await;
            if reply.status == 200 && reply.verdict() == "ok" {
                passed.insert((token.clone(), action));
            }
        }
        passed
    }

    /// The same, by `GET /access` for each of these values of a parameter.
    async fn access(
        &self,
        by: &str,
        values: impl IntoIterator<Item = String>,
        at: &str,
    ) -> BTreeSet<(String, String)> {
        let mut granted = BTreeSet::new();
        for value in values {
            let access = self.gateway.admin().get(&format!("/access?{by}={value}&at={at}")).await.ok();
            for grant in access["items"].as_array().unwrap() {
                let held = |token: &&String| grant["tokens"].as_array().unwrap().contains(&json!(token));
                let tokens = self.agents.iter().map(|(token, _)| token).filter(held);
                granted.extend(
                    tokens.map(|token| (token.clone(), grant["action"].as_str().unwrap().to_owned())),
                );
            }
        }
        granted
    }
}

#[tokio::test]
async fn access_at_a_past_moment_is_what_the_gateway_answered_then() {
    let mut distinct = BTreeSet::new();
    for seed in 0..2 {
        println!("seed {seed}");
        let (mut world, mut moments) = (World::new(seed).await, Vec::new());
        for _ in 0..STEPS / 4 {
            for _ in 0..4 {
                world.command().await;
            }
            let revision = world.gateway.admin().get("/settings").await.ok()["revision"].to_string();
            let (time, passed) = (now(), world.what_passes().await);
            until("the clock to move", async || now() > time).await;
            moments.push((revision, time.to_rfc3339_opts(SecondsFormat::Millis, true), passed));
        }
        // One gateway has met the revisions as they came, and the other reads them at its start.
        if seed == 1 {
            world.gateway.restart().await;
        }
        for (revision, time, passed) in moments {
            assert_eq!(world.access("action", actions(), &revision).await, passed, "at {revision}");
            assert_eq!(world.access("member", world.members.clone(), &time).await, passed, "at {time}");
            distinct.insert(passed);
        }
        world.gateway.cli(&["audit", "verify"]).await;
    }
    assert!(distinct.len() > 8, "too tame: {distinct:?}");
}
