//! Three nats-servers in one JetStream cluster, with a link that can be cut between each two.

use std::collections::BTreeMap;

use super::{
    nats::SharedNats,
    proxy::{Flow, Proxy},
};

pub struct Cluster {
    pub servers: Vec<SharedNats>,
    /// By the server that dials and the one that it reaches.
    routes: BTreeMap<(usize, usize), Proxy>,
    /// The address that each server tells the others, which leads nowhere, so that no route avoids `routes`.
    _advertised: Proxy,
}

impl Cluster {
    pub const SIZE: usize = 3;

    /// The servers may still be electing a leader.
    pub async fn start() -> Self {
        let mut cluster = Self::prepare().await;
        for server in 0..Self::SIZE {
            cluster.launch(server).await;
        }
        cluster
    }

    /// No server is started yet.
    pub async fn prepare() -> Self {
        let (mut servers, mut routes, advertised) = (Vec::new(), BTreeMap::new(), Proxy::start().await);
        for from in 0..Self::SIZE {
            let mut urls = Vec::new();
            for to in (0..Self::SIZE).filter(|&to| to != from) {
                let proxy = Proxy::start().await;
                urls.push(format!("\"nats://127.0.0.1:{}\"", proxy.port));
                routes.insert((from, to), proxy);
            }
            servers.push(SharedNats::configured(&format!(
                "server_name: nats-{from}\nauthorization {{ user: gateway, password: $GATEWAY_PASSWORD }}\n\
                 cluster {{ name: test, host: 127.0.0.1, port: -1, no_advertise: true\n\
                 advertise: \"127.0.0.1:{}\", routes: [{}] }}",
                advertised.port,
                urls.join(", ")
            )));
        }
        Self { servers, routes, _advertised: advertised }
    }

    pub fn url(&self) -> String {
        self.servers.iter().map(SharedNats::url).collect::<Vec<_>>().join(",")
    }

    pub async fn launch(&mut self, server: usize) {
        self.servers[server].launch().await;
        self.lead_to(server, self.servers[server].port("cluster").unwrap());
    }

    pub async fn kill(&mut self, server: usize) {
        self.lead_to(server, 0);
        self.servers[server].kill().await;
    }

    /// Of all the routes between this server and the others.
    pub fn set_routes(&self, server: usize, flow: Flow) {
        let routes = self.routes.iter().filter(|((from, to), _)| server == *from || server == *to);
        routes.for_each(|(_, proxy)| proxy.set(flow));
    }

    fn lead_to(&self, server: usize, port: u16) {
        self.routes.iter().filter(|((_, to), _)| *to == server).for_each(|(_, proxy)| proxy.lead_to(port));
    }
}
