//! A new master key opens the log, whatever interrupts its coming, and then the old one does not.

use std::fs;

use super::MASTER_KEY;
use crate::support::{gateway::TestGateway, nats::SharedNats, scene::Scene};

const NEW_KEY: &str = "TOOLGATE_NEW_MASTER_KEY";
const WRONG: &str = "is not the one that opens this";

#[tokio::test]
async fn the_key_file_is_replaced_beside_a_running_gateway() {
    let mut scene = Scene::start().await;
    let (old, mut with_old) = (scene.gateway.master_key(), scene.gateway.heir());
    let earlier = scene.gateway.back_up("earlier").await;
    let wrapped = scene.gateway.streams().await.entries("TOOLGATE_VAULT").await.remove(0).payload;
    let block =
        scene.gateway.data_dir().join("nats/store/jetstream/TOOLGATE/streams/TOOLGATE_VAULT/msgs/1.blk");
    let is_on_disk = || fs::read(&block).unwrap().windows(wrapped.len()).any(|bytes| bytes == wrapped);
    assert!(is_on_disk());

    scene.gateway.cli(&["rotate-master-key"]).await;

    assert!(scene.gateway.master_key() != old && !is_on_disk());
    assert_eq!(scene.echo().await, "ok");
    with_old.assert_refuses(&["restore", &scene.gateway.back_up("later").await], WRONG).await;
    with_old.cli(&["restore", &earlier]).await;
    with_old.launch().await;

    scene.gateway.stop().await;
    scene.gateway.cli(&["rotate-master-key"]).await;
    scene.gateway.launch().await;
    assert_eq!(scene.echo().await, "ok");
    scene.gateway.verified().await;
    scene.gateway.stop().await;
    scene.gateway.set_variable(MASTER_KEY, &old);
    scene.gateway.assert_does_not_start(WRONG).await;
}

#[tokio::test]
async fn a_rotation_that_stops_between_its_steps_locks_nobody_out() {
    let mut gateway = TestGateway::start().await;
    let old = gateway.master_key();
    // The new key is in the log, and cannot reach the file.
    let obstacle = gateway.data_dir().join("master.new");
    fs::create_dir(&obstacle).unwrap();
    gateway.assert_refuses(&["rotate-master-key"], "cannot write").await;
    fs::remove_dir(obstacle).unwrap();
    assert_eq!(gateway.master_key(), old);
    gateway.restart().await;

    // It is in both, and the old one is not erased.
    gateway.cli(&["rotate-master-key", "--keep-old"]).await;
    gateway.restart().await;

    gateway.cli(&["rotate-master-key"]).await;
    gateway.restart().await;
    let vault = gateway.streams().await.entries("TOOLGATE_VAULT").await;
    assert_eq!(vault.iter().filter(|entry| entry.subject.ends_with(".root")).count(), 1);
}

#[tokio::test]
async fn a_fleet_takes_the_new_key_node_by_node() {
    let nats = SharedNats::start().await;
    let [mut first, mut second] = TestGateway::fleet(&nats.url(), &[]).await;
    let (mut operator, new) = (TestGateway::node(&nats.url(), &[]), "Q".repeat(43) + "=");
    operator.set_variable("TOOLGATE_NATS_URL", &nats.url());
    operator.assert_refuses(&["rotate-master-key"], "set TOOLGATE_NEW_MASTER_KEY").await;
    operator.set_variable(NEW_KEY, &new);

    operator.cli(&["rotate-master-key", "--keep-old"]).await;
    first.set_variable(MASTER_KEY, &new);
    tokio::join!(first.restart(), second.restart());
    // The second run finds its work done.
    for _ in 0..2 {
        operator.cli(&["rotate-master-key"]).await;
    }

    second.admin().get("/me").await.ok();
    operator.assert_does_not_start(WRONG).await;
    second.set_variable(MASTER_KEY, &new);
    second.restart().await;
    second.verified().await;
    operator.set_variable(NEW_KEY, &("g".repeat(43) + "="));
    operator.assert_refuses(&["rotate-master-key"], WRONG).await;
}
