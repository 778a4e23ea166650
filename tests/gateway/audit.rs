//! What auditors do: export and verify the log, and look into its past.

mod decisions;
mod expiry;
mod history;
mod live;
mod offline;
mod playground;
mod rules;
mod what_if;

use std::fs;

use serde_json::{Value, json};
use toolgate::log::{Log, LogSettings};

use crate::support::{gateway::TestGateway, scene::Scene};

/// Makes three calls, which are activity events 1 to 6 under one seal.
async fn with_calls(gateway: TestGateway) -> Scene {
    let scene = Scene::around(gateway).await;
    for _ in 0..3 {
        assert_eq!(scene.echo().await, "ok");
    }
    scene
}

/// The report, which the exit status must agree with.
async fn verify(gateway: &TestGateway, arguments: &[&str]) -> Value {
    let output = gateway.run(&[&["audit", "verify", "--json"], arguments].concat()).await;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(report["intact"], output.status.success(), "{output:?}");
    report
}

/// Such as `altered activity 3`.
fn findings(report: &Value, list: &str) -> Vec<String> {
    let line =
        |item: &Value| format!("{} {} {}", item["kind"], item["stream"], item["sequence"]).replace('"', "");
    report[list]["items"].as_array().unwrap().iter().map(line).collect()
}

fn first_fault(report: &Value) -> String {
    findings(report, "faults").into_iter().next().unwrap_or("none".into())
}

/// The arguments that verify these texts as files.
fn as_files(gateway: &TestGateway, export: &str, key: &str) -> [String; 3] {
    let write = |name: &str, text: &str| {
        let path = gateway.data_dir().with_file_name(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    [write("export.jsonl", export), "--key".into(), write("audit.key", key)]
}

async fn verify_file(gateway: &TestGateway, export: &str, key: &str) -> Value {
    verify(gateway, &as_files(gateway, export, key).each_ref().map(String::as_str)).await
}

/// Has the log opened in the gateway's stead, to write what a gateway would not. Closing it seals that.
async fn with_own_log(gateway: &mut TestGateway, write: impl AsyncFnOnce(&Log)) {
    gateway.stop().await;
    let settings = LogSettings { data_dir: gateway.data_dir(), ..LogSettings::default() };
    let log = Log::open(settings).await.unwrap();
    write(&log).await;
    log.close().await;
    gateway.launch().await;
}

#[tokio::test]
async fn replay_gives_a_damaged_activity_database_its_rows_back() {
    let mut scene = with_calls(TestGateway::start().await).await;
    let rows = scene.admin.activity("").await;
    scene.gateway.stop().await;
    let database = scene.gateway.data_dir().join("activity.db");
    let mut bytes = fs::read(&database).unwrap();
    while let Some(place) = bytes.windows(12).position(|text| text == b"fixture.echo") {
        bytes[place + 8..place + 12].copy_from_slice(b"edit");
    }
    fs::write(database, bytes).unwrap();
    scene.gateway.launch().await;
    assert_eq!(scene.admin.activity("").await[0]["action"], "fixture.edit");

    let reached: Value =
        serde_json::from_str(&scene.gateway.cli(&["audit", "replay", "--json"]).await).unwrap();

    assert_eq!(reached, json!({"revision": scene.revision().await, "sessions": 3, "activity": 6}));
    assert_eq!(scene.admin.activity("").await, rows);
    scene.echo().await;
    assert_eq!(scene.admin.activity("").await.len(), 4);
}
