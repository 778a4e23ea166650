//! Data that earlier builds stored still opens, and a later build's is refused.

use std::{fs, path::Path};

use async_nats::HeaderMap;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use toolgate::log::{Log, LogSettings};

use super::{
    MASTER_KEY,
    furnished::{ACCOUNT_SECRET, Holdings, SHARED_SECRET, furnish},
};
use crate::support::{gateway::TestGateway, provider::PROVIDER_KEY, scene::Scene};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

#[tokio::test]
#[ignore = "replaces the fixture, which is right only until its format has been released"]
async fn write_the_fixture() {
    let mut scene = Scene::start().await;
    let holdings = furnish(&scene).await;
    scene.gateway.stop().await;
    let folder = Path::new(FORMAT_1);
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("log.backup"), fs::read(scene.gateway.back_up("backup").await).unwrap()).unwrap();
    fs::write(folder.join("master.key"), scene.gateway.master_key()).unwrap();
    fs::write(folder.join("holdings.json"), serde_json::to_string_pretty(&holdings).unwrap() + "\n").unwrap();
}

#[tokio::test]
async fn format_1_opens_whole() {
    let read = |name| fs::read_to_string(format!("{FORMAT_1}/{name}")).unwrap();
    let holdings: Holdings = serde_json::from_str(&read("holdings.json")).unwrap();
    let mut gateway = TestGateway::prepare(&[]);
    // So the servers' old addresses, which may be anyone's by now, are not dialled.
    gateway.set_variable("ALLOW_INSECURE_MCP", "false");
    gateway.set_variable(MASTER_KEY, &read("master.key"));
    gateway.set_variable("TOOLGATE_TOKEN", &holdings.admin);
    gateway.cli(&["restore", &format!("{FORMAT_1}/log.backup")]).await;
    gateway.launch().await;
    holdings.assert_all_is_in(&gateway).await;
    gateway.stop().await;

    let master_key = Some(read("master.key").into());
    let log = Log::open(LogSettings { data_dir: gateway.data_dir(), master_key, ..Default::default() })
        .await
        .unwrap();
    let view = log.control().view();
    for (id, secret) in [
        (view.servers.get("shared").unwrap().config.connection, SHARED_SECRET),
        (
            view.servers.get("own").unwrap().accounts.values().next().unwrap().credential.unwrap(),
            ACCOUNT_SECRET,
        ),
        (view.providers.values().next().unwrap().config.connection, PROVIDER_KEY),
    ] {
        assert!(
            log.vault().get::<Value>(id).await.unwrap().unwrap().to_string().contains(secret),
            "{secret}"
        );
    }
    log.close().await;
}

#[tokio::test]
async fn a_log_in_a_later_format_is_neither_opened_nor_restored() {
    const ROOT: &str = "toolgate.vault.root";
    let mut gateway = TestGateway::start().await;
    let key = STANDARD.decode(gateway.master_key().trim()).unwrap();
    let (key, mut root) = (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).unwrap()), vec![2; 33]);
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key([0; 12]), Aad::from(ROOT), &mut root).unwrap();
    let streams = gateway.streams().await;
    streams.publish(ROOT, HeaderMap::new(), [root, vec![0; 12]].concat()).await;
    streams.delete("TOOLGATE_VAULT", 1).await;
    gateway.stop().await;

    let told = "is stored in format 2, and this program reads format 1: use a newer toolgate";
    gateway.assert_does_not_start(told).await;
    gateway.heir().assert_refuses(&["restore", &gateway.back_up("backup").await], told).await;
}
