//! A log has one gateway at a time, whether it lies in a data folder or on a shared NATS.

use serde_json::json;
use toolgate_events::ActivityEvent;

use crate::support::{
    gateway::TestGateway,
    nats::{SharedNats, Streams},
    scene::Scene,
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
async fn a_shared_nats_passes_to_a_second_gateway_only_once_the_first_has_left() {
    let nats = SharedNats::start().await;
    let flags = ["--nats-url", &nats.url()];
    let [mut first, mut second] = [(); 2].map(|()| {
        let mut gateway = TestGateway::prepare(&flags);
        gateway.variables.push(("TOOLGATE_MASTER_KEY".into(), "A".repeat(43) + "="));
        gateway
    });
    first.launch().await;
    let mut scene = Scene::around(first).await;

    let refusal = refusal_to_serve(&second, &flags).await;
    assert!(refusal.contains("another toolgate is running on this NATS"), "{refusal}");
    assert_eq!(scene.echo().await, "ok");
    let admin = scene.gateway.admin();
    let calls = admin.activity("").await;
    assert_eq!(Streams::connect(&nats.url()).await.events::<ActivityEvent>().await.len(), 2);
    assert!(!scene.gateway.data_dir().join("nats").exists());

    scene.gateway.stop().await;
    second.url = scene.gateway.url.clone();
    second.launch().await;
    assert_eq!(admin.activity("").await, calls);
    assert_eq!(scene.agent.execute("fixture.echo", json!({})).await.verdict(), "ok");
}
