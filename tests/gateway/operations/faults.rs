//! A start that cannot succeed says why, and a private server that hangs is replaced. Nothing is lost.

use std::{fs, net::TcpListener, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::{gateway::TestGateway, scene::Scene, wait::DEADLINE};

async fn stopped_after_a_call() -> Scene {
    let mut scene = Scene::start().await;
    assert_eq!(scene.echo().await, "ok");
    scene.gateway.stop().await;
    scene
}

async fn assert_nothing_is_lost(scene: &Scene) {
    assert_eq!(scene.echo().await, "ok");
    assert_eq!(scene.outcomes("").await, json!([["ok", null], ["ok", null]]));
    scene.gateway.verified().await;
}

#[tokio::test]
async fn a_wrong_or_missing_master_key_is_named() {
    let mut scene = stopped_after_a_call().await;
    let (file, key) = (scene.gateway.data_dir().join("master.key"), scene.gateway.master_key());
    fs::remove_file(&file).unwrap();
    scene.gateway.assert_does_not_start("its master key is missing: set TOOLGATE_MASTER_KEY").await;
    assert!(!file.exists());
    for (content, cause) in [
        (("A".repeat(43) + "=").into_bytes(), "master.key is not the one that opens this event log"),
        (key[..20].into(), "master.key must hold 32 bytes in base64"),
        (vec![0xff; 32], "master.key must hold 32 bytes in base64"),
    ] {
        fs::write(&file, content).unwrap();
        scene.gateway.assert_does_not_start(cause).await;
    }

    fs::write(&file, format!("\u{feff}{}\r\n", key.trim())).unwrap();
    scene.gateway.launch().await;
    assert_nothing_is_lost(&scene).await;
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_flag() {
    let mut scene = stopped_after_a_call().await;
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    for (flags, flag) in [
        (&["--listen", &taken][..], "--listen"),
        (&["--listen", "127.0.0.1:0", "--analytics-listen", &taken], "--analytics-listen"),
    ] {
        let told = format!("cannot listen on {taken}; choose another address with {flag}");
        scene.gateway.assert_refuses(&[&["serve"], flags].concat(), &told).await;
    }
    let fresh = TestGateway::prepare(&[]);
    fresh.assert_refuses(&["serve", "--listen", &taken], "in use").await;
    assert!(!fresh.data_dir().exists());

    scene.gateway.launch().await;
    assert_nothing_is_lost(&scene).await;
}

#[tokio::test]
async fn a_private_server_that_stays_silent_is_replaced() {
    let scene = Scene::start().await;
    assert_eq!(scene.echo().await, "ok");
    assert_eq!(scene.outcomes("").await, json!([["ok", null]]));
    let silent = scene.gateway.private_nats();
    silent.signal(Signal::STOP);
    let replaced = async {
        while silent.is_running().await {
            sleep(Duration::from_millis(250)).await;
        }
    };
    timeout(2 * DEADLINE, replaced).await.unwrap();

    scene.until_ready().await;
    assert_nothing_is_lost(&scene).await;
}
