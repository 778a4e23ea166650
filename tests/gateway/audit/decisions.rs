//! Authentic events of calls that a faulty gateway decided wrongly.

use std::time::Duration;

use serde_json::json;
use toolgate_events::{
    ActivityEvent, Digest, Event,
    activity::{CallDenied, CallStarted, Denial, ReadKind, ReadStarted},
};

use super::{findings, verify, with_own_log};
use crate::support::scene::Scene;

#[tokio::test]
async fn calls_that_the_rules_do_not_bear_out_are_named() {
    let mut scene = Scene::start().await;
    scene.echo().await;
    let closed = scene.change_server(json!({"allow": []})).await["revision"].as_u64().unwrap();
    scene.echo().await;
    let real = scene.gateway.streams().await.events::<ActivityEvent>().await.remove(0).event;
    let ActivityEvent::CallStarted(call) = real.data.clone() else { panic!("{real:?}") };
    let denied = CallDenied {
        request_id: call.request_id,
        reason: Denial::ActionNotAllowed,
        revision: call.revision,
        server: Some(call.server.clone()),
        tool: Some(call.tool.clone()),
        project: None,
        session: None,
        rule: None,
        approval: None,
    };
    let read = ReadStarted {
        node: None,
        request_id: call.request_id,
        kind: ReadKind::Prompt,
        server: call.server.clone(),
        revision: call.revision,
        project: None,
        session: None,
        continues: None,
    };
    let wrong: [ActivityEvent; 6] = [
        CallStarted { revision: closed, ..call.clone() }.into(),
        CallStarted { revision: closed + 100, ..call.clone() }.into(),
        CallStarted { definition: Digest::of("another"), ..call.clone() }.into(),
        CallStarted { project: "ops".parse().ok(), ..call.clone() }.into(),
        denied.into(),
        read.into(),
    ];

    with_own_log(&mut scene.gateway, async |log| {
        wrong.into_iter().for_each(|data| log.emit(&Event { data, ..real.clone() }));
        log.emit(&Event { time: real.time + Duration::from_mins(10), ..real.clone() });
    })
    .await;

    let report = verify(&scene.gateway, &[]).await;
    let misjudged = (4..=9).map(|sequence| format!("misjudged activity {sequence}"));
    assert_eq!(
        findings(&report, "faults"),
        misjudged.chain(["superseded activity 10".into()]).collect::<Vec<_>>()
    );
    assert!(report["faults"]["items"][0]["detail"].as_str().unwrap().ends_with("action_not_allowed"));
}
