//! Who may open a log: the master key, the data folder, and one gateway at a time.

use std::os::unix::fs::PermissionsExt;

use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::process::{getpgid, getpgrp, test_kill_process};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::log::{error::Fault, nats::PrivateServer};

fn key(byte: u8) -> Option<SecretString> {
    Some(STANDARD.encode([byte; 32]).into())
}

/// A NATS that is not the gateway's own. It stops when the test's runtime does.
async fn shared_nats(folder: &TempDir) -> impl Fn(&str) -> LogSettings {
    let server = PrivateServer::start(folder.path(), None).await.unwrap();
    tokio::spawn(server.supervise(CancellationToken::new(), Fault::default()));
    |node| LogSettings {
        nats_url: Some(url(folder)),
        master_key: key(1),
        ..settings(&folder.path().join(node))
    }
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

#[tokio::test]
async fn a_second_gateway_on_a_shared_nats_is_refused_until_the_first_has_left() {
    let folder = TempDir::new().unwrap();
    let node = shared_nats(&folder).await;
    let first = Log::open(node("first")).await.unwrap();
    commit(&first, project("shared")).await.unwrap();
    assert!(refusal(node("second")).await.contains("another toolgate is running on this NATS"));

    let stranger = stranger(&folder).await;
    stranger.append(stored(&stranger, "TOOLGATE_NODES", 1).await).await.unwrap();
    crash_server(&folder, &first).await;
    first.append_durably(&call()).await.unwrap();
    first.close().await;

    let second = Log::open(node("second")).await.unwrap();
    assert_eq!((second.control().view().revision, activity(&second).await.len()), (1, 1));
    second.close().await;
}

#[tokio::test]
async fn a_silent_gateway_is_succeeded_and_does_not_come_back() {
    let folder = TempDir::new().unwrap();
    let node = shared_nats(&folder).await;
    // The first gateway's tasks run only while its runtime is driven, so it freezes in between.
    let frozen = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let settings = node("first");
    let open = move || (frozen.block_on(Log::open(settings)).unwrap(), frozen);
    let (first, frozen) = tokio::task::spawn_blocking(open).await.unwrap();

    let second = Log::open(node("second")).await.unwrap();
    assert!(first.health().is_err());
    let thaw = move || frozen.block_on(async { timeout(DEADLINE, first.failed()).await.unwrap() });
    assert!(tokio::task::spawn_blocking(thaw).await.unwrap().to_string().contains("taken it over"));
    commit(&second, project("after")).await.unwrap();
    second.close().await;
}
