//! Tampering with the streams themselves, by whoever runs NATS.

use async_nats::{HeaderMap, jetstream::message::StreamMessage};
use rustix::process::Signal;
use serde_json::json;
use toolgate::log::SEALS;
use toolgate_events::Stream;

use super::{findings, first_fault, verify, with_calls};
use crate::support::{
    gateway::TestGateway,
    nats::{SharedNats, Streams},
    scene::Scene,
};

/// Everything is sealed: sessions by seal 1, and activity by seals 2 and 3.
async fn sealed() -> (SharedNats, Streams, Scene) {
    let nats = SharedNats::start().await;
    let mut gateway = TestGateway::prepare(&["--nats-url", &nats.url()]);
    gateway.variables.push(("TOOLGATE_MASTER_KEY".into(), "A".repeat(43) + "="));
    gateway.launch().await;
    let scene = with_calls(gateway).await;
    verify(&scene.gateway, &[]).await;
    scene.echo().await;
    assert_eq!(verify(&scene.gateway, &[]).await["intact"], true);
    let streams = Streams::connect(&nats.url()).await;
    (nats, streams, scene)
}

fn altered(message: &StreamMessage) -> StreamMessage {
    let payload = str::from_utf8(&message.payload).unwrap().replacen(r#""time":"2"#, r#""time":"1"#, 1);
    StreamMessage { payload: payload.into(), ..message.clone() }
}

#[tokio::test]
async fn each_kind_of_tampering_is_named_at_its_first_event() {
    let (_nats, streams, scene) = sealed().await;
    // A signature covers its sequence, so in a chain a moved message is an altered one.
    for (name, label, [swapped, shifted]) in [
        (SEALS, "seals", ["altered", "altered"]),
        (Stream::Activity.name(), "activity", ["reordered", "inserted"]),
        (Stream::Sessions.name(), "sessions", ["reordered", "inserted"]),
        (Stream::Control.name(), "control", ["altered", "altered"]),
    ] {
        let original = streams.stored(name).await;
        let fault = async || first_fault(&verify(&scene.gateway, &[]).await);
        let rewritten = async |edit: &dyn Fn(&mut Vec<StreamMessage>)| {
            let mut messages = original.clone();
            edit(&mut messages);
            streams.rewrite(name, &messages).await;
            fault().await
        };
        assert_eq!(rewritten(&|all| all[1] = altered(&all[1])).await, format!("altered {label} 2"));
        assert_eq!(rewritten(&|all| all.swap(1, 2)).await, format!("{swapped} {label} 2"));
        let insert = |all: &mut Vec<StreamMessage>| {
            all.insert(1, altered(&all[0]));
            all.pop();
        };
        assert_eq!(rewritten(&insert).await, format!("{shifted} {label} 2"));
        assert_eq!(rewritten(&|_| {}).await, "none");
        streams.delete(name, 2).await;
        assert_eq!(fault().await, format!("removed {label} 2"));
        streams.rewrite(name, &original).await;
    }
}

#[tokio::test]
async fn a_cut_control_tail_shows_even_after_the_log_has_gone_on() {
    let (_nats, streams, mut scene) = sealed().await;
    let (control, sealed) = (Stream::Control.name(), scene.revision().await);
    scene.change_server(json!({"allow": []})).await;
    scene.gateway.stop().await;
    streams.rewrite(control, &streams.stored(control).await[..sealed as usize]).await;
    // Otherwise the roster names the lost revision, and no gateway serves.
    streams.rewrite("TOOLGATE_NODES", &[]).await;
    scene.gateway.launch().await;

    for project in ["ops", "sales"] {
        assert_eq!(
            first_fault(&verify(&scene.gateway, &[]).await),
            format!("removed control {}", sealed + 1)
        );
        scene.project(project, &[]).await;
    }
    assert!(scene.gateway.log().contains("the control stream ends before its last seal"));
}

#[tokio::test]
async fn a_log_that_was_rolled_back_with_its_seals_fails_only_against_a_saved_head() {
    let (_nats, streams, mut scene) = sealed().await;
    let head = verify(&scene.gateway, &[]).await["head"].as_str().unwrap().to_owned();
    scene.echo().await;
    assert_eq!(verify(&scene.gateway, &["--head", &head]).await["intact"], true);
    scene.gateway.stop().await;
    for (name, kept) in [(SEALS, 2), (Stream::Activity.name(), 6)] {
        streams.rewrite(name, &streams.stored(name).await[..kept]).await;
    }
    scene.gateway.launch().await;

    for _ in 0..2 {
        assert_eq!(verify(&scene.gateway, &[]).await["intact"], true);
        assert_eq!(first_fault(&verify(&scene.gateway, &["--head", &head]).await), "removed seals 3");
        scene.echo().await;
    }
}

#[tokio::test]
async fn foreign_and_copied_messages_are_no_tampering() {
    let (_nats, streams, scene) = sealed().await;
    let next = scene.revision().await + 1;
    let copy = streams.messages(Stream::Activity).await.remove(0);
    streams.publish(&copy.subject, copy.headers, copy.payload.to_vec()).await;
    for subject in
        ["toolgate.control.x", "toolgate.activity.x", "toolgate.seals.x", "toolgate.fingerprints.x"]
    {
        streams.publish(subject, HeaderMap::new(), b"a stranger's text\n\xff".to_vec()).await;
    }
    scene.project("ops", &[]).await;
    scene.echo().await;

    let report = verify(&scene.gateway, &[]).await;

    assert_eq!((&report["intact"], &report["replayed"]), (&json!(true), &json!(6)));
    let foreign = [&*format!("foreign control {next}"), "foreign seals 4", "foreign activity 10"];
    assert_eq!(findings(&report, "foreign"), foreign);
    assert!(!scene.gateway.cli(&["audit", "export"]).await.contains("stranger"));
    assert_eq!(scene.admin.get("/audit/history?project=ops").await.ok()["items"][0]["revision"], next + 1);
}

#[tokio::test]
async fn events_that_a_crash_left_unsealed_are_sealed_and_a_hole_among_them_shows() {
    let mut scene = with_calls(TestGateway::start().await).await;
    scene.admin.activity("").await;
    scene.gateway.streams().await.delete(Stream::Activity.name(), 3).await;
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
    scene.gateway.launch().await;

    let report = verify(&scene.gateway, &[]).await;

    assert_eq!(findings(&report, "faults"), ["removed activity 3"]);
    assert_eq!(report["reach"]["activity"], 6);
}
