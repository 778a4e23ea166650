//! A restore gives back the log that was backed up, or changes nothing.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use async_nats::{HeaderMap, jetstream::stream::Config};
use futures_util::TryStreamExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolgate_events::Stream;

use super::{
    MASTER_KEY,
    furnished::{SHARED_SECRET, charged_tokens, furnish, keyed_call},
};
use crate::{
    privacy::files_holding,
    support::{
        api::{HTTP, Reply},
        checks::column,
        cluster::Cluster,
        gateway::TestGateway,
        nats::{SharedNats, Streams},
        postgres::Postgres,
        provider::{FixtureProvider, MODEL},
        scene::Scene,
        wait::until,
    },
};

/// Each stream's last sequence, and all that NATS says of each of its messages.
type Everything = BTreeMap<String, (u64, Vec<String>)>;

async fn everything(streams: &Streams) -> Everything {
    let mut all = Everything::new();
    for info in streams.0.streams().try_collect::<Vec<_>>().await.unwrap() {
        let messages = streams.entries(&info.config.name).await.into_iter();
        let shown = messages.map(|message| {
            format!("{} {} {} {:?}", message.sequence, message.time, message.subject, message.payload)
        });
        all.insert(info.config.name, (info.state.last_sequence, shown.collect()));
    }
    all
}

/// Streams that the backup does not know by name: one that has lost its start, its end and a message
/// between, and one whose messages have all expired.
async fn add_worn_streams(streams: &Streams) {
    for name in ["WORN", "EXPIRED"] {
        add_stream(streams, name, Duration::ZERO).await;
    }
    for sequence in [1, 2, 4, 6] {
        streams.delete("TOOLGATE_WORN", sequence).await;
    }
    streams.expire("TOOLGATE_EXPIRED").await;
}

async fn add_stream(streams: &Streams, name: &str, max_age: Duration) {
    let subject = format!("toolgate.{name}.entry");
    let (name, subjects) = (format!("TOOLGATE_{name}"), vec![subject.clone()]);
    streams.0.create_stream(Config { name, subjects, max_age, ..Config::default() }).await.unwrap();
    for number in 1..=6 {
        streams.publish(&subject, HeaderMap::new(), vec![number]).await;
    }
}

/// The scene's agent and servers, at another gateway.
fn moved(scene: Scene, gateway: TestGateway) -> Scene {
    let mut agent = scene.agent;
    agent.endpoint = format!("{}/mcp", gateway.url);
    Scene { admin: gateway.admin(), agent, gateway, upstream: scene.upstream }
}

#[tokio::test]
async fn a_restore_keeps_every_message_with_its_sequence_and_time() {
    let scene = Scene::start().await;
    let holdings = furnish(&scene).await;
    let streams = scene.gateway.streams().await;
    add_worn_streams(&streams).await;
    scene.gateway.verified().await;
    let (file, before) = (scene.gateway.back_up("backup").await, everything(&streams).await);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    for secret in [SHARED_SECRET, scene.gateway.master_key().trim(), &holdings.admin] {
        assert_eq!(files_holding(Path::new(&file), secret), [""; 0]);
    }
    scene.gateway.assert_refuses(&["backup", &file], "exists already").await;

    let mut heir = scene.gateway.heir();
    assert!(heir.cli(&["restore", &file]).await.contains("TOOLGATE_APPROVALS"));
    heir.launch().await;

    assert_eq!(everything(&heir.streams().await).await, before);
    holdings.assert_all_is_in(&heir).await;
    let scene = moved(scene, heir);
    assert_eq!([keyed_call(&scene).await, scene.echo().await], ["duplicate_call", "ok"]);
}

#[tokio::test]
async fn a_backup_amid_calls_and_commands_leaves_nothing_dangling() {
    let scene = Scene::start().await;
    let member = format!("/members/{}", scene.person("member").await.id);
    let done = CancellationToken::new();
    // Each new name is a vault entry, and has the one before it erased.
    let renaming = done.run_until_cancelled(async {
        for number in 0.. {
            scene.admin.patch(&member, json!({"name": format!("member-{number}")})).await.ok();
        }
    });
    let calling = done.run_until_cancelled(async {
        loop {
            assert_eq!(scene.echo().await, "ok");
            scene.gateway.admin().get("/audit/export").await;
        }
    });
    let saving = async {
        let mut files = Vec::new();
        for name in ["1", "2", "3", "4"] {
            files.push(scene.gateway.back_up(name).await);
        }
        done.cancel();
        files
    };
    let (files, ..) = tokio::join!(saving, renaming, calling);

    for file in files {
        let mut heir = scene.gateway.heir();
        heir.cli(&["restore", &file]).await;
        heir.launch().await;
        assert!(heir.admin().get(&member).await.ok()["name"].as_str().unwrap().starts_with("member"));
        heir.verified().await;
    }
}

#[tokio::test]
async fn what_expires_in_a_backup_keeps_its_sequences_and_its_spending() {
    let scene = Scene::start().await;
    let holdings = furnish(&scene).await;
    let streams = scene.gateway.streams().await;
    let position = format!(r#""position":{}"#, streams.info(Stream::Activity).await.state.last_sequence);
    let checkpoint = scene.gateway.data_dir().join("spending.json");
    until("a checkpoint", async || !files_holding(&checkpoint, &position).is_empty()).await;
    streams.expire(Stream::Activity.name()).await;
    add_stream(&streams, "BRIEF", Duration::from_secs(2)).await;
    let file = scene.gateway.back_up("backup").await;
    until("the expiry", async || streams.entries("TOOLGATE_BRIEF").await.is_empty()).await;

    let mut heir = scene.gateway.heir();
    heir.cli(&["restore", &file]).await;
    heir.launch().await;

    assert_eq!(everything(&heir.streams().await).await["TOOLGATE_BRIEF"], (6, Vec::new()));
    assert_eq!(charged_tokens(&heir, &holdings.admin).await, 15);
}

#[tokio::test]
async fn a_bad_file_or_key_and_an_occupied_target_change_nothing() {
    let mut gateway = TestGateway::start().await;
    let file = gateway.back_up("backup").await;
    let (mut heir, bytes, copy) = (gateway.heir(), fs::read(&file).unwrap(), gateway.beside("copy"));
    let flipped = |place: usize| [&bytes[..place], &[!bytes[place]], &bytes[place + 1..]].concat();
    for (content, cause) in [
        (Vec::new(), "not a file that `toolgate backup` wrote"),
        (bytes[..bytes.len() / 2].into(), "cut short"),
        (bytes[..bytes.len() - 37].into(), "cut short"),
        (flipped(bytes.len() / 2), "damaged"),
        (flipped(bytes.len() - 1), "damaged"),
        ([&bytes[..], b"\n"].concat(), "damaged"),
        (
            [b"toolgate backup 2", &bytes[17..]].concat(),
            "in backup format 2, and this program reads format 1",
        ),
    ] {
        fs::write(&copy, content).unwrap();
        heir.assert_refuses(&["restore", &copy], cause).await;
    }
    for (key, cause) in [("A".repeat(43) + "=", "is not the one"), (String::new(), "master key is missing")] {
        heir.set_variable(MASTER_KEY, &key);
        heir.assert_refuses(&["restore", &file], cause).await;
    }
    heir.assert_refuses(&["backup", &heir.beside("backup")], "there is no event log in").await;
    assert_eq!(fs::read_dir(heir.data_dir()).unwrap().count(), 1);

    gateway.admin().post("/projects", json!({"name": "later"})).await.ok();
    gateway.assert_refuses(&["restore", &file], "another toolgate is using").await;
    gateway.stop().await;
    gateway.assert_refuses(&["restore", &file], "there is an event log here already").await;
    gateway.launch().await;
    gateway.admin().get("/projects/later").await.ok();
}

#[tokio::test]
async fn a_restore_into_a_shared_nats_leaves_a_private_logs_folder_alone() {
    let (mut gateway, nats) = (TestGateway::start().await, SharedNats::start().await);
    let file = gateway.back_up("backup").await;
    gateway.stop().await;
    gateway.set_variable("TOOLGATE_NATS_URL", &nats.url());

    gateway.assert_refuses(&["restore", &file], "holds a private event log").await;

    assert!(gateway.data_dir().join("activity.db").exists());
}

#[tokio::test]
async fn a_restore_that_fails_midway_is_not_served_and_can_be_run_again() {
    let (gateway, nats) = (TestGateway::start().await, SharedNats::start().await);
    let (file, mut heir) = (gateway.back_up("backup").await, gateway.heir());
    heir.set_variable("TOOLGATE_NATS_URL", &nats.url());
    // The vault comes last, and cannot have its subjects.
    let streams = Streams::connect(&nats.url()).await;
    let rival =
        Config { name: "RIVAL".into(), subjects: vec!["toolgate.vault.>".into()], ..Config::default() };
    streams.0.create_stream(rival).await.unwrap();

    heir.assert_refuses(&["restore", &file], "did not finish, and can be run again").await;
    heir.assert_does_not_start("a restore has not finished here").await;

    streams.0.delete_stream("RIVAL").await.unwrap();
    heir.cli(&["restore", &file]).await;
    fs::remove_file(heir.data_dir().join("admin-token")).unwrap();
    heir.cli(&["recover-admin"]).await;
    heir.launch().await;
    assert_eq!(heir.admin().get("/me").await.ok()["id"], gateway.admin().get("/me").await.ok()["id"]);
    heir.verified().await;
}

#[tokio::test]
async fn a_node_that_starts_late_after_a_restore_drops_the_lost_calls_and_spending() {
    let (postgres, lost, found) = (Postgres::start(), SharedNats::start().await, SharedNats::start().await);
    let first = TestGateway::start().await;
    let (file, mut in_sqlite, mut in_postgres) = (first.back_up("backup").await, first.heir(), first.heir());
    let (mut restorer, admin) = (first.heir(), first.admin().token);
    in_postgres.set_variable("TOOLGATE_DATABASE_URL", &postgres.url());
    in_sqlite.set_variable("TOOLGATE_NATS_URL", &lost.url());
    in_postgres.set_variable("TOOLGATE_NATS_URL", &lost.url());
    // So the log that is lost has been restored once too.
    in_postgres.cli(&["restore", &file]).await;
    in_sqlite.launch().await;
    let scene = Scene::around(in_sqlite).await;
    let provider = FixtureProvider::start([]).await;
    scene.gateway.add_provider(&provider).await;
    let key = scene.gateway.model_key(json!({"budget": {"tokens": 1000, "period": "total"}})).await.secret;
    let file = scene.gateway.back_up("backup").await;

    let chat = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]});
    let request = HTTP.post(format!("{}/v1/chat/completions", scene.gateway.url)).bearer_auth(&key);
    Reply::to(request.json(&chat)).await.ok();
    let checkpoint = scene.gateway.data_dir().join("spending.json");
    until("a checkpoint", async || !files_holding(&checkpoint, r#""position":2"#).is_empty()).await;
    assert_eq!(column(&scene.admin.activity("").await, "kind"), ["model"]);
    let Scene { gateway: mut in_sqlite, mut agent, upstream: _upstream, .. } = scene;
    in_sqlite.stop().await;
    in_postgres.launch().await;
    assert_eq!(column(&in_postgres.admin().activity("").await, "kind"), ["model"]);
    in_postgres.stop().await;

    restorer.set_variable("TOOLGATE_NATS_URL", &found.url());
    restorer.cli(&["restore", &file]).await;
    restorer.launch().await;
    agent.endpoint = format!("{}/mcp", restorer.url);
    // The restored log grows past the others' checkpoints.
    for _ in 0..2 {
        assert_eq!(agent.execute("fixture.echo", json!({})).await.verdict(), "ok");
    }
    restorer.stop().await;

    for mut node in [in_sqlite, in_postgres] {
        node.set_variable("TOOLGATE_NATS_URL", &found.url());
        node.launch().await;
        assert_eq!(column(&node.admin().activity("").await, "kind"), ["tool", "tool"]);
        assert_eq!(charged_tokens(&node, &admin).await, 0);
        node.restart().await;
        assert_eq!(node.admin().activity("").await.len(), 2);
        assert_eq!(node.log().matches("from before a restore").count(), 1);
        node.stop().await;
    }
}

#[tokio::test]
async fn a_log_moves_into_a_cluster_and_back() {
    let (scene, mut cluster) = tokio::join!(Scene::start(), Cluster::start());
    let holdings = furnish(&scene).await;
    let streams = scene.gateway.streams().await;
    add_worn_streams(&streams).await;
    scene.gateway.verified().await;
    let (file, before) = (scene.gateway.back_up("backup").await, everything(&streams).await);
    let (mut node, mut single) = (scene.gateway.heir(), scene.gateway.heir());
    node.set_variable("TOOLGATE_NATS_URL", &cluster.url());

    let restored = node.command(&["restore", &file]).output().await.unwrap();
    assert!(restored.status.success(), "{restored:?}");

    // Each stream is unpacked on its leader, so only another leader shows that it was replicated.
    let streams = Streams::connect(&cluster.servers[0].url()).await;
    for name in before.keys() {
        let leader = async || streams.0.get_stream(name).await.ok()?.cached_info().cluster.clone()?.leader;
        assert_eq!(streams.0.get_stream(name).await.unwrap().cached_info().config.num_replicas, 3);
        let first = leader().await;
        let _: serde_json::Value =
            streams.0.request(format!("STREAM.LEADER.STEPDOWN.{name}"), &json!({})).await.unwrap();
        until("another leader", async || leader().await.is_some_and(|next| Some(next) != first)).await;
    }
    assert_eq!(everything(&streams).await, before);
    node.launch().await;
    holdings.assert_all_is_in(&node).await;
    let scene = moved(scene, node);
    assert_eq!(keyed_call(&scene).await, "duplicate_call");

    single.cli(&["restore", &scene.gateway.back_up("backup").await]).await;
    single.launch().await;
    assert_eq!(single.admin().activity("").await.len(), 7);
    single.verified().await;

    cluster.kill(0).await;
    until("a call to pass", async || scene.echo().await == "ok").await;
}
