//! Activity in PostgreSQL, and databases that are down, damaged or someone else's.

use std::fs;

use serde_json::json;

use crate::support::{
    api::{HTTP, Reply},
    gateway::TestGateway,
    postgres::Postgres,
    scene::Scene,
    wait::until,
};

async fn until_activity_is(gateway: &TestGateway, state: &str) {
    let ready = async || Reply::to(HTTP.get(format!("{}/readyz", gateway.url))).await.ok();
    until(state, async || ready().await["activity"]["state"] == state).await;
}

#[tokio::test]
async fn calls_go_on_while_postgres_is_down_and_activity_catches_up() {
    let mut postgres = Postgres::start();
    postgres.crash();
    let mut scene = Scene::around(TestGateway::start_with(&["--database-url", &postgres.url()]).await).await;
    for calls in 1..=2 {
        assert_eq!(scene.echo().await, "ok");
        until_activity_is(&scene.gateway, "stalled").await;
        postgres.launch();
        until_activity_is(&scene.gateway, "following").await;
        assert_eq!(scene.outcomes("").await, json!(vec![json!(["ok", null]); calls]));
        assert_eq!(scene.admin.get("/usage").await.ok()["items"][0]["ok"], calls);
        postgres.crash();
    }
    scene.gateway.stop().await;
    assert!(!scene.gateway.data_dir().join("activity.db").exists());
    let log = scene.gateway.log();
    assert!(log.contains("Connection refused") && !log.contains(Postgres::PASSWORD), "{log}");
}

#[tokio::test]
async fn a_wrong_password_or_another_logs_database_is_named_and_changes_nothing() {
    let postgres = Postgres::start();
    let owner = Scene::around(TestGateway::start_with(&["--database-url", &postgres.url()]).await).await;
    owner.echo().await;
    let rows = owner.admin.activity("").await;
    assert_eq!(rows.len(), 1);
    let mistyped = postgres.url().replace('@', "-mistyped@");
    for (url, cause) in [(postgres.url(), "another log"), (mistyped, "password authentication failed")] {
        let stranger = TestGateway::start_with(&["--database-url", &url]).await;
        until(cause, async || stranger.log().contains(cause)).await;
        assert!(!stranger.log().contains(Postgres::PASSWORD));
    }
    assert_eq!(owner.admin.activity("").await, rows);
}

#[tokio::test]
async fn a_bad_database_url_is_refused_without_being_repeated() {
    for url in
        ["mysql://a:hunter2@127.0.0.1/a", "postgres://a:hunter2/@", "postgres://127.0.0.1?sslmode=hunter2"]
    {
        let serve = ["serve", "--listen", "127.0.0.1:0", "--database-url", url];
        let output = TestGateway::prepare(&[]).run(&serve).await;
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && said.contains("postgres://USER") && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_and_rebuilt() {
    let mut scene = Scene::start().await;
    scene.echo().await;
    let (rows, file) = (scene.admin.activity("").await, scene.gateway.data_dir().join("activity.db"));
    // Its header is lost, and then all but its start.
    for (times, damage) in [(1, 0..100), (2, 2000..usize::MAX)] {
        scene.gateway.stop().await;
        let mut bytes = fs::read(&file).unwrap();
        bytes.drain(damage.start..damage.end.min(bytes.len()));
        fs::write(&file, &bytes).unwrap();
        scene.gateway.launch().await;
        assert_eq!(scene.admin.activity("").await, rows);
        assert_eq!(scene.gateway.log().matches("is damaged, and is rebuilt").count(), times);
        assert_eq!(fs::read(file.with_extension("db.damaged")).unwrap(), bytes);
    }
}

#[tokio::test]
async fn a_fleet_shares_one_database_whose_writer_moves_when_it_dies() {
    let (postgres, nats) = (Postgres::start(), crate::support::nats::SharedNats::start().await);
    let flags = ["--database-url", &postgres.url()];
    let [writer] = TestGateway::fleet(&nats.url(), &flags).await;
    let [reader] = TestGateway::fleet(&nats.url(), &flags).await;
    let mut scene = Scene::around(writer).await;
    let statuses =
        async || Vec::from_iter(reader.admin().activity("").await.iter().map(|it| it["status"].clone()));
    assert_eq!(scene.echo().await, "ok");
    until("the first call", async || statuses().await == ["ok"]).await;
    reader.admin().post("/audit/replay", json!({})).await.ok();
    assert_eq!(statuses().await, ["ok"]);

    let _call = scene.begin_slow_call().await;
    scene.gateway.signal(rustix::process::Signal::KILL);
    scene.gateway.exited().await;

    until("the open call to be closed", async || statuses().await == ["unknown", "ok"]).await;
    until_activity_is(&reader, "following").await;
}
