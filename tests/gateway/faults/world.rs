//! Three nats-servers, two gateways and their upstreams, and what can be done to them.

use rustix::process::Signal;
use serde_json::json;
use tokio::time::Instant;

use super::EVENTUALLY;
use crate::{
    accounts::provider::{Kind, Provider},
    support::{
        agent::Agent,
        cluster::Cluster,
        gateway::TestGateway,
        nats::SharedNats,
        proxy::{Flow, Proxy},
        upstream::{FixtureUpstream, Tool},
    },
};

pub const GATEWAYS: usize = 2;

pub struct World {
    pub nodes: Vec<Node>,
    pub cluster: Cluster,
    pub upstream: FixtureUpstream,
    /// Its access tokens last two seconds, and each of its refresh tokens works once.
    pub provider: Provider,
    /// It has selected `fixture.echo` and `own.whoami`.
    pub agent: Agent,
}

pub struct Node {
    pub gateway: TestGateway,
    /// Gives the gateway one address over all its starts.
    front: Proxy,
    /// To each nats-server.
    links: Vec<Proxy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    KillGateway(usize),
    PauseGateway(usize),
    /// Between a gateway and every nats-server.
    Links(usize, Flow),
    KillNats(usize),
    PauseNats(usize),
    /// Between a nats-server and the other two. Gateways still reach it.
    Routes(usize, Flow),
}

impl Fault {
    /// Its name, without the number of its victim.
    pub fn kind(self) -> String {
        format!("{self:?}").replace(|letter: char| !letter.is_alphabetic(), "")
    }
}

impl Node {
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.front.port)
    }

    /// As a supervisor would, since a gateway that cannot open the log exits.
    async fn launch(&mut self) {
        let deadline = Instant::now() + EVENTUALLY;
        self.gateway.url = "http://127.0.0.1:0".into();
        while !self.gateway.launch_within(EVENTUALLY).await {
            assert!(Instant::now() < deadline, "a gateway did not start");
        }
        self.front.lead_to(self.gateway.url.rsplit(':').next().unwrap().parse().unwrap());
    }
}

impl World {
    pub async fn start(variables: &[(&str, &str)]) -> Self {
        let (cluster, mut nodes) = (Cluster::start().await, Vec::<Node>::new());
        for _ in 0..GATEWAYS {
            let (front, mut links) = (Proxy::start().await, Vec::new());
            for server in &cluster.servers {
                let link = Proxy::start().await;
                link.lead_to(server.port("nats").unwrap());
                links.push(link);
            }
            let urls: Vec<_> = links.iter().map(|link| SharedNats::url_at(link.port)).collect();
            let public_url = nodes.first().map_or(format!("http://127.0.0.1:{}", front.port), Node::url);
            let mut gateway = TestGateway::node(&urls.join(","), &["--public-url", &public_url]);
            let variables = [("TOOLGATE_LOG", "info")].iter().chain(variables);
            gateway.variables.extend(variables.map(|&(name, value)| (name.into(), value.into())));
            nodes.push(Node { gateway, front, links });
        }
        futures_util::future::join_all(nodes.iter_mut().map(Node::launch)).await;

        let (gateway, upstream) = (&nodes[0].gateway, FixtureUpstream::start([Tool::new("echo")]).await);
        gateway.add_server("fixture", &upstream).await;
        let provider = Provider::start(Kind::Notion).await;
        provider.state().expires_in = Some(2);
        let own = json!({"name": "own", "url": provider.url(), "projects": "all", "allow": "all", "auth": {"type": "personal"}});
        gateway.admin().post("/servers", own).await.ok();
        gateway.admin().connect_by_oauth().await;
        let agent = gateway.agent().await;
        agent.select("fixture.echo").await;
        agent.select("own.whoami").await;
        Self { nodes, cluster, upstream, provider, agent }
    }

    pub async fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::None => {}
            Fault::KillGateway(node) => {
                self.nodes[node].gateway.signal(Signal::KILL);
                self.nodes[node].front.lead_to(0);
                self.nodes[node].gateway.exited().await;
            }
            Fault::PauseGateway(node) => self.nodes[node].gateway.signal(Signal::STOP),
            Fault::Links(node, flow) => self.nodes[node].links.iter().for_each(|link| link.set(flow)),
            Fault::KillNats(server) => {
                self.nodes.iter().for_each(|node| node.links[server].lead_to(0));
                self.cluster.kill(server).await;
            }
            Fault::PauseNats(server) => self.cluster.servers[server].signal(Signal::STOP),
            Fault::Routes(server, flow) => self.cluster.set_routes(server, flow),
        }
    }

    pub async fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::None => {}
            Fault::KillGateway(node) => self.nodes[node].launch().await,
            Fault::PauseGateway(node) => self.nodes[node].gateway.signal(Signal::CONT),
            Fault::Links(node, _) => self.nodes[node].links.iter().for_each(|link| link.set(Flow::Open)),
            Fault::KillNats(server) => {
                self.cluster.launch(server).await;
                let port = self.cluster.servers[server].port("nats").unwrap();
                self.nodes.iter().for_each(|node| node.links[server].lead_to(port));
            }
            Fault::PauseNats(server) => self.cluster.servers[server].signal(Signal::CONT),
            Fault::Routes(server, _) => self.cluster.set_routes(server, Flow::Open),
        }
    }
}
