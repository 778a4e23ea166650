//! The NATS user for analytics, on the private server and on a shared one.

use std::{fs, process::Stdio, time::Duration};

use async_nats::{Client, ConnectOptions};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use toolgate_events::Stream;
use url::Url;

use crate::support::{
    gateway::TestGateway,
    nats::{SharedNats, Streams},
    scene::Scene,
    wait::{until, within_deadline},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Analyst(Client);

impl Analyst {
    async fn connect(url: &str) -> Self {
        let url = Url::parse(url).unwrap();
        let options =
            ConnectOptions::with_user_and_password(url.username().into(), url.password().unwrap().into());
        Self(options.connect(url.as_str()).await.unwrap())
    }

    /// `None` if nothing answers on that subject.
    async fn ask(&self, call: &str, body: Value) -> Option<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = self.0.request(format!("$JS.API.{call}"), body.into()).await.ok()?;
        serde_json::from_slice(&reply.payload).ok()
    }

    async fn info(&self, stream: Stream) -> Value {
        self.ask(&format!("STREAM.INFO.{}", stream.name()), Value::Null).await.unwrap()
    }

    async fn consumer(&self, config: Value) -> Value {
        let request = json!({"stream_name": "TOOLGATE_CONTROL", "config": config});
        self.ask("CONSUMER.CREATE.TOOLGATE_CONTROL", request).await.unwrap()
    }

    async fn until_level_with(&self, log: &Streams) {
        for stream in Stream::ALL {
            let level = async || {
                self.info(stream).await["state"]["last_seq"] == log.info(stream).await.state.last_sequence
            };
            until("a mirror to catch up", level).await;
        }
    }
}

async fn open_scene() -> (Scene, String) {
    let scene = Scene::around(TestGateway::start_with(&["--analytics-listen", "127.0.0.1:0"]).await).await;
    let url = analytics_url(&scene);
    (scene, url)
}

fn analytics_url(scene: &Scene) -> String {
    fs::read_to_string(scene.gateway.data_dir().join("nats/analytics-url")).unwrap()
}

async fn the_example_sees_a_call(scene: &Scene, url: &str) {
    let mut consumer = Command::new(format!("{ROOT}/tests/peers/.venv/bin/python"));
    consumer.arg(format!("{ROOT}/examples/consumer.py")).env("NATS_URL", url);
    let mut consumer = consumer.stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("run scripts/test");
    let mut lines = BufReader::new(consumer.stdout.take().unwrap()).lines();
    let reply = scene.agent.execute("fixture.echo", json!({})).await;
    let expected = format!("{} fixture.echo ok ", reply.header("x-request-id"));
    let seen = async { while !lines.next_line().await.unwrap().unwrap().starts_with(&expected) {} };
    within_deadline("the example to print the call", seen).await;
}

async fn the_mirrors_follow_the_retention(scene: &Scene, analyst: &Analyst) {
    scene.admin.patch("/settings", json!({"retention_days": 2})).await.ok();
    for stream in [Stream::Sessions, Stream::Activity] {
        let two_days = Duration::from_hours(48).as_nanos() as u64;
        until("the retention", async || analyst.info(stream).await["config"]["max_age"] == two_days).await;
    }
    assert_eq!(analyst.info(Stream::Control).await["config"]["max_age"], 0);
}

async fn the_user_can_only_consume(scene: &Scene, analyst: &Analyst, log: &Streams) {
    let names = analyst.ask("STREAM.NAMES", Value::Null).await.unwrap();
    assert_eq!(names["streams"], json!(["TOOLGATE_ACTIVITY", "TOOLGATE_CONTROL", "TOOLGATE_SESSIONS"]));
    let vault = json!({"stream_name": "TOOLGATE_VAULT", "config": {"ack_policy": "none"}});
    assert_eq!(analyst.ask("CONSUMER.CREATE.TOOLGATE_VAULT", vault).await.unwrap()["error"]["code"], 404);
    for verb in ["CREATE", "UPDATE", "DELETE", "PURGE", "MSG.DELETE", "SNAPSHOT", "RESTORE"] {
        assert_eq!(
            analyst.ask(&format!("STREAM.{verb}.TOOLGATE_CONTROL"), Value::Null).await,
            None,
            "{verb}"
        );
    }

    analyst.until_level_with(log).await;
    let (before, mirror) = (log.info(Stream::Control).await.state, analyst.info(Stream::Control).await);
    let puller =
        analyst.consumer(json!({"ack_policy": "none", "inactive_threshold": 60_000_000_000_u64})).await;
    let puller = format!("TOOLGATE_CONTROL.{}", puller["name"].as_str().unwrap());
    for target in [
        "toolgate.control.member.added",
        "origin.CONSUMER.CREATE.TOOLGATE_CONTROL",
        "$JS.API.STREAM.PURGE.TOOLGATE_CONTROL",
        "$JS.API.STREAM.DELETE.TOOLGATE_CONTROL",
    ] {
        // Directly, as the subject of a reply, and as the subject of a delivery.
        analyst.0.publish(target, "".into()).await.unwrap();
        for request in
            [format!("$JS.API.CONSUMER.INFO.{puller}"), format!("$JS.API.CONSUMER.MSG.NEXT.{puller}")]
        {
            analyst.0.publish_with_reply(request, target, "".into()).await.unwrap();
        }
        let push = json!({
            "deliver_subject": target, "ack_policy": "none", "headers_only": true,
            "flow_control": true, "idle_heartbeat": 100_000_000,
        });
        analyst.consumer(push).await;
    }
    // A pull that expires shows that heartbeats have had their turn.
    let idle = analyst.consumer(json!({"ack_policy": "none", "deliver_policy": "new"})).await;
    let pull = format!("$JS.API.CONSUMER.MSG.NEXT.TOOLGATE_CONTROL.{}", idle["name"].as_str().unwrap());
    analyst.0.request(pull, r#"{"batch":1,"expires":500000000}"#.into()).await.unwrap();
    assert_eq!(log.info(Stream::Control).await.state, before);
    let after = analyst.info(Stream::Control).await;
    assert_eq!(
        (&after["created"], &after["state"]["messages"]),
        (&mirror["created"], &json!(before.messages))
    );

    let greedy = analyst.consumer(json!({"ack_policy": "explicit", "max_ack_pending": 1_000_000})).await;
    assert_eq!(greedy["error"]["code"], 400);
    let mut created = 0;
    while created <= 32 && analyst.consumer(json!({"ack_policy": "none"})).await["error"].is_null() {
        created += 1;
    }
    assert!(created < 32);
    assert_eq!(scene.echo().await, "ok");
}

#[tokio::test]
async fn the_private_server_lets_analytics_consume_and_nothing_else() {
    let (scene, url) = open_scene().await;
    let analyst = Analyst::connect(&url).await;
    the_example_sees_a_call(&scene, &url).await;
    the_mirrors_follow_the_retention(&scene, &analyst).await;
    the_user_can_only_consume(&scene, &analyst, &scene.gateway.streams().await).await;
}

#[tokio::test]
async fn a_shared_server_does_the_same_with_the_documented_accounts() {
    let nats = SharedNats::with_accounts(&format!("{ROOT}/src/log/nats/accounts.conf")).await;
    let url = |user| nats.url().replace("gateway:", user);
    let flags = ["--nats-url", &url("toolgate:"), "--nats-mirrors-url", &url("mirrors:")];
    let scene = Scene::around(TestGateway::start_with(&flags).await).await;
    let analyst = Analyst::connect(&url("analytics:")).await;
    the_example_sees_a_call(&scene, &url("analytics:")).await;
    the_mirrors_follow_the_retention(&scene, &analyst).await;
    the_user_can_only_consume(&scene, &analyst, &Streams::connect(&url("toolgate:")).await).await;
}

#[tokio::test]
async fn the_password_and_the_mirrors_outlast_a_restart_and_closing_the_port_removes_the_mirrors() {
    let (mut scene, before) = open_scene().await;
    scene.gateway.restart().await;
    let after = analytics_url(&scene);
    assert_eq!(before.split('@').next(), after.split('@').next());
    assert_eq!(scene.echo().await, "ok");
    Analyst::connect(&after).await.until_level_with(&scene.gateway.streams().await).await;

    let mirrors = scene.gateway.data_dir().join("nats/store/jetstream/MIRRORS");
    assert!(mirrors.exists());
    scene.gateway.flags.clear();
    scene.gateway.restart().await;
    assert!(!mirrors.exists());
    assert_eq!(scene.outcomes("").await, json!([["ok", null]]));
}
