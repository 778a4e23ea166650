//! A publisher without the keys cannot keep a fleet from serving.

use async_nats::HeaderMap;
use toolgate_events::Stream;

use crate::support::{
    gateway::TestGateway,
    nats::{SharedNats, Streams},
};

#[tokio::test]
async fn a_wiped_roster_is_rebuilt_though_the_control_stream_ends_with_junk() {
    let nats = SharedNats::start().await;
    let [mut node] = TestGateway::fleet::<1>(&nats.url(), &[]).await;
    node.stop().await;
    let streams = Streams::connect(&nats.url()).await;
    let control = format!("{}junk", Stream::Control.subject_prefix());
    for (subject, count) in [(control.as_str(), 3), ("toolgate.nodes.junk", 70)] {
        for _ in 0..count {
            streams.publish(subject, HeaderMap::new(), b"junk".to_vec()).await;
        }
    }

    node.launch().await;

    node.admin().get("/me").await.ok();
}
