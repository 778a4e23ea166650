//! Agents and admins at work on every gateway, who note what they asked and what they were told.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    EVENTUALLY,
    world::{GATEWAYS, Node, World},
};
use crate::support::{
    agent::{Agent, execution, tool_call},
    api::{Api, Reply},
    eras::Modern,
    fleet::ADMIN_TOKEN,
};

const PAUSE: Duration = Duration::from_millis(40);
/// Each gateway's admin keeps this many tokens, and revokes the oldest for each new one.
const LIVE_TOKENS: usize = 3;
/// Agents use the newest tokens, of which about half are revoked.
const TRIED_TOKENS: usize = 12;

#[derive(Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// The id and the secret of each token whose issue was acknowledged.
    pub tokens: Vec<(String, String)>,
    /// When each token's revocation returned.
    pub revocations: HashMap<String, Instant>,
    /// Those whose creation was acknowledged.
    pub projects: Vec<String>,
    /// How long each of those took.
    pub command_times: Vec<Duration>,
}

pub struct Call {
    /// The upstream sees it as an argument, and the log as the correlation id.
    pub label: String,
    node: usize,
    began: Instant,
    token: Option<String>,
    /// `ok`, a refusal's code, `http 401` and the like, or `no reply`.
    pub told: String,
}

#[derive(Clone, Copy, Debug)]
enum Errand {
    /// With a token that may have been revoked.
    Revocable,
    /// With an idempotency key that an agent on the other gateway uses at about the same time.
    Keyed,
    /// On the account whose token keeps needing a refresh.
    Personal,
}

pub struct Load {
    shared: Arc<Shared>,
    workers: JoinSet<()>,
}

struct Shared {
    urls: Vec<String>,
    agent: Agent,
    began: Instant,
    history: Mutex<History>,
    stop: CancellationToken,
}

impl History {
    pub fn calls_after_revocation(&self) -> impl Iterator<Item = &Call> {
        let revoked = |call: &Call| self.revocations.get(call.token.as_ref()?);
        self.calls.iter().filter(move |call| revoked(call).is_some_and(|&returned| call.began > returned))
    }
}

impl Load {
    pub fn start(world: &World, seed: u64) -> Self {
        let (urls, agent) = (world.nodes.iter().map(Node::url).collect(), world.agent.clone());
        let (history, stop) = Default::default();
        let shared = Arc::new(Shared { urls, agent, began: Instant::now(), history, stop });
        let (mut workers, mut random) = (JoinSet::new(), fastrand::Rng::with_seed(seed));
        for node in 0..GATEWAYS {
            workers.spawn(shared.clone().administer(node));
            let errands = [Errand::Revocable, Errand::Revocable, Errand::Keyed, Errand::Personal];
            for (worker, errand) in errands.into_iter().enumerate() {
                workers.spawn(shared.clone().keep_calling(node, worker, errand, random.fork()));
            }
        }
        Self { shared, workers }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.shared.history.lock()
    }

    /// Until a call that begins from now on has succeeded on each gateway.
    pub async fn until_every_node_serves(&self) {
        let since = Instant::now();
        for node in 0..GATEWAYS {
            let served = |call: &Call| call.node == node && call.began > since && call.told == "ok";
            while !self.history().calls.iter().rev().take(500).any(served) {
                assert!(since.elapsed() < EVENTUALLY, "gateway {node} did not recover");
                sleep(PAUSE).await;
            }
        }
    }

    pub async fn stop(self) -> History {
        self.shared.stop.cancel();
        self.workers.join_all().await;
        std::mem::take(&mut self.shared.history.lock())
    }
}

impl Shared {
    async fn goes_on(&self, pause: Duration) -> bool {
        self.stop.run_until_cancelled(sleep(pause)).await.is_some()
    }

    async fn keep_calling(
        self: Arc<Self>,
        node: usize,
        worker: usize,
        errand: Errand,
        mut random: fastrand::Rng,
    ) {
        let url = &self.urls[node];
        let agent = Agent { endpoint: format!("{url}/mcp"), ..self.agent.clone() };
        let mut number = 0;
        while self.goes_on(PAUSE).await {
            number += 1;
            let (label, mut token) = (format!("{errand:?}-{node}-{worker}-{number}"), None);
            let request = match errand {
                Errand::Revocable => {
                    let history = self.history.lock();
                    let newest = &history.tokens[history.tokens.len().saturating_sub(TRIED_TOKENS)..];
                    let Some((id, secret)) = random.choice(newest) else { continue };
                    token = Some(id.clone());
                    let client =
                        Modern { endpoint: format!("{url}/mcp/servers/fixture"), token: secret.clone() };
                    client.request("tools/call", json!({"name": "echo", "arguments": {"label": label}}))
                }
                Errand::Keyed => {
                    let key = format!("key-{}", self.began.elapsed().as_millis() / 100);
                    let arguments = json!({"label": label, "key": key});
                    let call =
                        json!({"name": "fixture.echo", "arguments": arguments, "idempotency_key": key});
                    agent.request(Method::POST).body(tool_call("execute_tool", call))
                }
                Errand::Personal => agent.request(Method::POST).body(execution("own.whoami", json!({}))),
            };
            let began = Instant::now();
            let told = match Reply::try_to(request.header("x-session-id", &label)).await {
                Ok(reply) if reply.status != 200 => format!("http {}", reply.status),
                Ok(reply) if reply.json()["result"].is_object() => reply.verdict(),
                Ok(reply) => format!("rpc {}", reply.json()["error"]["code"]),
                Err(_) => "no reply".into(),
            };
            self.history.lock().calls.push(Call { label, node, began, token, told });
        }
    }

    async fn administer(self: Arc<Self>, node: usize) {
        let (admin, mut live, mut number) = (Api::new(&self.urls[node], ADMIN_TOKEN), VecDeque::new(), 0);
        while self.goes_on(5 * PAUSE).await {
            number += 1;
            let (name, began) = (format!("p-{node}-{number}"), Instant::now());
            if acknowledged(admin.request(Method::POST, "/projects").json(&json!({"name": name})))
                .await
                .is_some()
            {
                let mut history = self.history.lock();
                history.projects.push(name.clone());
                history.command_times.push(began.elapsed());
            }
            if live.len() <= LIVE_TOKENS {
                let issue =
                    admin.request(Method::POST, "/tokens").json(&json!({"kind": "mcp", "name": name}));
                if let Some(issued) = acknowledged(issue).await {
                    let [id, secret] =
                        ["id", "token"].map(|field| issued[field].as_str().unwrap().to_owned());
                    live.push_back(id.clone());
                    self.history.lock().tokens.push((id, secret));
                }
            }
            // One that fails is tried again in the next round.
            if live.len() > LIVE_TOKENS
                && acknowledged(admin.request(Method::DELETE, &format!("/tokens/{}", live[0])))
                    .await
                    .is_some()
            {
                self.history.lock().revocations.insert(live.pop_front().unwrap(), Instant::now());
            }
        }
    }
}

pub async fn acknowledged(request: RequestBuilder) -> Option<Value> {
    let reply = Reply::try_to(request).await.ok()?;
    (200..300).contains(&reply.status).then(|| reply.json())
}
