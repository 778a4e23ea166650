//! Who may open a log: the master key and the data folder.

use std::os::unix::fs::PermissionsExt;

use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::process::{getpgid, getpgrp, test_kill_process};

use super::*;
use crate::log::nats::PrivateServer;

fn key(byte: u8) -> Option<SecretString> {
    Some(STANDARD.encode([byte; 32]).into())
}

#[tokio::test]
async fn a_wrong_or_missing_master_key_changes_nothing() {
    let (folder, log) = new_log().await;
    let secret = log.vault().put(&"value").await.unwrap();
    log.close().await;
    let file = folder.path().join("master.key");
    let right = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();
    let with = |master_key| LogSettings { master_key, ..settings(folder.path()) };

    assert!(refusal(with(None)).await.contains("its master key is missing"));
    assert!(refusal(with(key(1))).await.contains("TOOLGATE_MASTER_KEY is not the one"));
    assert!(refusal(with(Some("c2hvcnQ=".into()))).await.contains("must hold 32 bytes"));
    assert!(!file.exists());

    let log = Log::open(with(Some(right.into()))).await.unwrap();
    assert_eq!(log.vault().get::<String>(secret).await.unwrap().unwrap(), "value");
    log.close().await;
}

#[tokio::test]
async fn a_lost_stream_is_not_replaced_with_an_empty_one() {
    let (folder, log) = new_log().await;
    log.close().await;
    fs::remove_dir_all(blocks(&folder, Stream::Control.name()).parent().unwrap()).unwrap();
    assert!(refusal(settings(folder.path())).await.contains("lost its stream TOOLGATE_CONTROL"));
}

#[tokio::test]
async fn the_data_folder_is_private_and_holds_one_gateway() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("a \"data\" $folder");
    let log = Log::open(settings(&folder)).await.unwrap();
    for (path, mode) in [("", 0o700), ("master.key", 0o600), ("nats/url", 0o600), ("nats/server.conf", 0o600)]
    {
        assert_eq!(fs::metadata(folder.join(path)).unwrap().permissions().mode() & 0o777, mode, "{path}");
    }
    assert!(refusal(settings(&folder)).await.contains("another toolgate is using the data folder"));
    log.append_durably(&call()).await.unwrap();
    log.close().await;
}

#[tokio::test]
async fn the_private_server_needs_credentials_and_ends_with_the_log() {
    let (folder, log) = new_log().await;
    let (pid, port) = (server_pid(&folder), log.0.store.nats.client.server_info().port);
    assert_ne!(getpgid(Some(pid)).unwrap(), getpgrp());
    let error = Nats::connect(&format!("nats://toolgate:guess@127.0.0.1:{port}").into()).await.err().unwrap();
    assert!(error.to_string().contains("authorization") && !error.to_string().contains("guess"), "{error}");
    log.close().await;
    assert!(test_kill_process(pid).is_err());
}

#[tokio::test]
async fn a_server_that_lost_its_gateway_ends_before_the_next_one_starts() {
    let folder = TempDir::new().unwrap();
    let abandoned = PrivateServer::start(folder.path(), None).await.unwrap();
    assert!(crate::log::folder::try_lock(&folder.path().join("nats/store.lock")).unwrap().is_none());
    // This only closes the pipe, as the kernel does for a killed process.
    drop(abandoned);
    Log::open(settings(folder.path())).await.unwrap().close().await;
}
