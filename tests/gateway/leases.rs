//! A data folder has one gateway, and a shared NATS any number, each under a lease.

use rustix::process::Signal;
use serde_json::json;
use toolgate_events::{ControlEvent, Stream};

use crate::support::{
    cluster::Cluster,
    gateway::TestGateway,
    nats::{SharedNats, Streams},
    proxy::{Flow, Proxy},
    scene::Scene,
    wait::{DEADLINE, until},
};

async fn refusal_to_serve(gateway: &TestGateway, flags: &[&str]) -> String {
    let output = gateway.run(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()).await;
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_second_gateway_is_kept_out_of_the_data_folder() {
    let scene = Scene::start().await;
    let nats = scene.gateway.private_nats();

    let refusal = refusal_to_serve(&scene.gateway, &[]).await;

    assert!(refusal.contains("another toolgate is using the data folder"), "{refusal}");
    assert_eq!(scene.gateway.private_nats(), nats);
    assert_eq!(scene.echo().await, "ok");
    assert!(scene.gateway.cli(&["activity"]).await.contains("fixture.echo"));
}

#[tokio::test]
async fn gateways_that_start_at_once_on_an_empty_cluster_begin_one_replicated_log() {
    let cluster = Cluster::start().await;
    let nodes: [_; 3] = TestGateway::fleet(&cluster.url(), &[]).await;

    let streams = Streams::connect(&cluster.servers[0].url()).await;
    let kinds: Vec<_> = streams.events::<ControlEvent>().await.iter().map(|it| it.event.subject()).collect();
    assert_eq!(kinds, ["toolgate.control.member.added", "toolgate.control.token.issued"]);
    for stream in Stream::ALL {
        assert_eq!(streams.info(stream).await.config.num_replicas, 3);
    }
    for (writer, reader) in [(0, 1), (1, 2), (2, 0)] {
        let token = nodes[writer].admin().issue(json!({"kind": "api"})).await;
        assert_eq!(nodes[reader].api(&token.secret).get("/me").await.status, 200);
        nodes[writer].admin().delete(&format!("/tokens/{}", token.id)).await.ok();
        assert_eq!(nodes[reader].api(&token.secret).get("/me").await.status, 401);
    }
}

#[tokio::test]
async fn a_gateway_that_starts_before_the_cluster_has_a_leader_waits_for_one() {
    let mut cluster = Cluster::prepare().await;
    cluster.launch(0).await;
    let mut node = TestGateway::node(&cluster.servers[0].url(), &[]);
    let log = node.log_file();

    // One server of three cannot win an election, so the gateway is certain to meet it.
    let complete = async {
        let is_waiting =
            async || std::fs::read_to_string(&log).is_ok_and(|log| log.contains("the start waits"));
        until("the gateway to find no leader", is_waiting).await;
        cluster.launch(1).await;
        cluster.launch(2).await;
    };
    let (started, ()) = tokio::join!(node.launch_within(4 * DEADLINE), complete);

    assert!(started);
    node.admin().get("/me").await.ok();
}

#[tokio::test]
async fn a_command_outwaits_a_node_that_cannot_hear_of_it() {
    let (nats, link) = (SharedNats::start().await, Proxy::start().await);
    link.lead_to(nats.port("nats").unwrap());
    let [near] = TestGateway::fleet(&nats.url(), &[]).await;
    let [far] = TestGateway::fleet(&SharedNats::url_at(link.port), &[]).await;
    let scene = Scene::around(far).await;
    assert_eq!(scene.echo().await, "ok");

    link.set(Flow::ReadsStalled);
    near.admin().patch("/servers/fixture", json!({"allow": []})).await.ok();
    assert_eq!((scene.echo().await, scene.probe("/readyz").await), ("not_sent".into(), 503));

    link.set(Flow::Open);
    scene.until_ready().await;
    assert_ne!(scene.echo().await, "ok");
    assert_eq!(scene.upstream.calls().len(), 1);
}

#[tokio::test]
async fn a_stopped_node_is_passed_over_and_serves_the_new_rules_when_it_wakes() {
    let nats = SharedNats::start().await;
    let [first, second] = TestGateway::fleet(&nats.url(), &[]).await;
    let scene = Scene::around(first).await;

    scene.gateway.signal(Signal::STOP);
    second.admin().patch("/servers/fixture", json!({"allow": ["slow"]})).await.ok();
    let (verdict, ()) = tokio::join!(scene.echo(), async { scene.gateway.signal(Signal::CONT) });

    assert_ne!(verdict, "ok");
    scene.until_ready().await;
    assert!(scene.upstream.calls().is_empty());
}

#[tokio::test]
async fn a_node_without_the_master_key_is_told_so() {
    let nats = SharedNats::start().await;
    let _running: [_; 1] = TestGateway::fleet(&nats.url(), &[]).await;

    let refusal = refusal_to_serve(&TestGateway::prepare(&[]), &["--nats-url", &nats.url()]).await;

    assert!(refusal.contains("all gateways on one log need the same key"), "{refusal}");
}
