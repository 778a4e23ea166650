//! Several gateways on one log.

use futures_util::future::join_all;

use super::{gateway::TestGateway, wait::DEADLINE};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-a-fleet-under-test";

impl TestGateway {
    /// A node that is not started yet, with the master key and the admin token that all nodes share.
    pub fn node(nats_url: &str, flags: &[&str]) -> Self {
        let mut gateway = Self::prepare(&[&["--nats-url", nats_url], flags].concat());
        gateway.variables.push(("TOOLGATE_MASTER_KEY".into(), "A".repeat(43) + "="));
        gateway.variables.push(("TOOLGATE_ADMIN_TOKEN".into(), ADMIN_TOKEN.into()));
        std::fs::create_dir(gateway.data_dir()).unwrap();
        std::fs::write(gateway.data_dir().join("admin-token"), ADMIN_TOKEN).unwrap();
        gateway
    }

    /// Nodes that start all at once, on the URL of a `SharedNats` or a `Cluster`.
    pub async fn fleet<const N: usize>(nats_url: &str, flags: &[&str]) -> [Self; N] {
        let mut nodes = [(); N].map(|()| Self::node(nats_url, flags));
        // A new cluster elects a leader for each stream.
        let started = join_all(nodes.iter_mut().map(|node| node.launch_within(4 * DEADLINE))).await;
        assert!(!started.contains(&false), "a gateway did not start");
        nodes
    }
}
