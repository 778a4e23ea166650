//! Events, exports, and the headers of a stranger's messages.

use std::{collections::HashMap, fs};

use serde_json::{json, value::RawValue};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use toolgate::audit::verify::Verifier;
use toolgate_events::{ActivityEvent, ControlEvent, Event, Payload, SessionEvent};
use url::Url;

use super::Fuzz;
use crate::support::{scene::Scene, wait::within_deadline};

/// One with events of many kinds in each stream.
async fn busy_scene() -> Scene {
    let scene = Scene::start().await;
    scene.set_rule("pace", json!({"rate_limit": {"calls": 1, "seconds": 3600, "per": "member"}})).await.ok();
    assert_eq!([scene.echo().await, scene.echo().await], ["ok", "rate_limited"]);
    scene.ended("").await;
    scene
}

async fn round_trip<P: Payload>(scene: &Scene) {
    let messages = scene.gateway.streams().await.messages(P::STREAM).await;
    let samples = Vec::from_iter(messages.iter().map(|message| str::from_utf8(&message.payload).unwrap()));
    let mut fuzz = Fuzz::new(1000);
    while fuzz.goes_on() {
        let bytes = fuzz.bytes(&samples);
        let event = Event::<P>::decode(&bytes);
        if fuzz.accepted(event.is_ok()) {
            let written = event.unwrap().encode();
            assert_eq!(Event::<P>::decode(&written).unwrap().encode(), written);
            assert!(written == bytes || samples.iter().all(|sample| sample.as_bytes() != bytes));
        }
    }
}

#[tokio::test]
async fn an_event_that_is_read_is_written_and_read_again_unchanged() {
    let scene = busy_scene().await;
    round_trip::<ControlEvent>(&scene).await;
    round_trip::<SessionEvent>(&scene).await;
    round_trip::<ActivityEvent>(&scene).await;
}

/// Each line's stream, sequence and exact event.
fn contents(export: &[u8]) -> Vec<String> {
    let text = str::from_utf8(export).unwrap().split('\n');
    let lines = text.map(|line| line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.is_empty());
    let content = |line| {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(line).unwrap();
        ["stream", "sequence", "event"].map(|name| fields[name].get()).join(" ")
    };
    lines.map(content).collect()
}

#[tokio::test]
async fn an_export_is_intact_only_if_no_event_changed() {
    let gateway = busy_scene().await.gateway;
    let export = gateway.cli(&["audit", "export"]).await;
    let key = gateway.cli(&["audit", "key"]).await.trim().parse().unwrap();
    let mut fuzz = Fuzz::new(100);
    while fuzz.goes_on() {
        let (bytes, mut verifier) = (fuzz.bytes(&[&export]), Verifier::new(key, None));
        let fed = bytes.chunks(fuzz.random.usize(1..2000)).try_for_each(|chunk| verifier.feed(chunk));
        if fuzz.accepted(fed.and_then(|()| verifier.finish()).is_ok_and(|report| report.intact)) {
            assert_eq!(contents(&bytes), contents(export.as_bytes()));
        } else {
            assert_ne!(bytes, export.as_bytes());
        }
    }
}

#[tokio::test]
async fn a_strangers_headers_neither_add_a_call_nor_hide_one() {
    let (scene, mut fuzz) = (Scene::start().await, Fuzz::new(1));
    scene.echo().await;
    let url: Url = fs::read_to_string(scene.gateway.data_dir().join("nats/url")).unwrap().parse().unwrap();
    let login = json!({"user": url.username(), "pass": url.password(), "headers": true, "verbose": false});
    let samples =
        ["NATS/1.0\r\nToolgate-Mac: AAAA\r\nA: b\r\n c\r\n\r\n", "NATS/1.0 408 Request Timeout\r\n\r\n"];
    while fuzz.goes_on() {
        let mut script = format!("CONNECT {login}\r\n").into_bytes();
        for _ in 0..4 {
            let header = fuzz.bytes(&samples);
            script.extend(format!("HPUB toolgate.activity.call.denied {0} {0}\r\n", header.len()).bytes());
            script.extend(header.into_iter().chain(*b"\r\n"));
        }
        let mut socket =
            BufReader::new(TcpStream::connect(("127.0.0.1", url.port().unwrap())).await.unwrap());
        socket.write_all(&[&script[..], b"PING\r\n"].concat()).await.unwrap();
        let mut lines = socket.lines();
        while within_deadline("NATS", lines.next_line()).await.unwrap().unwrap() != "PONG" {}
        let earlier = scene.admin.activity("limit=1").await.remove(0);
        assert_eq!(scene.attempt(&scene.agent, "fixture.echo").await, "ok ok");
        assert_eq!(scene.admin.activity("limit=2").await[1]["request_id"], earlier["request_id"]);
    }
}
