//! The log decides what the Activity database holds, and how long the streams keep it.

use std::{fs, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use toolgate::log::{Log, LogSettings};
use toolgate_events::{ActivityEvent, ControlEvent, Event, RequestId, Stream, activity::CallStarted};

use crate::support::{scene::Scene, wait::until};

async fn kill(scene: &mut Scene) {
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
}

#[tokio::test]
async fn a_deleted_database_is_rebuilt_with_the_same_rows() {
    let mut scene = Scene::start().await;
    let _abandoned = scene.begin_slow_call().await;
    kill(&mut scene).await;
    scene.gateway.launch().await;
    scene.echo().await;
    scene.agent.execute("fixture.missing", json!({})).await;
    scene.upstream.stop().await;
    scene.echo().await;
    let rows = scene.gateway.admin().activity("").await;
    assert_eq!(rows.len(), 4);
    let folder = scene.gateway.data_dir();

    kill(&mut scene).await;
    assert!(fs::metadata(folder.join("activity.db-wal")).unwrap().len() > 0);
    assert!(folder.join("activity.db-shm").exists());
    fs::remove_file(folder.join("activity.db")).unwrap();
    scene.gateway.launch().await;
    assert_eq!(scene.gateway.admin().activity("").await, rows);

    scene.gateway.stop().await;
    assert!(!folder.join("activity.db-wal").exists());
    fs::remove_file(folder.join("activity.db")).unwrap();
    scene.gateway.launch().await;
    assert_eq!(scene.gateway.admin().activity("").await, rows);
}

/// For control, sessions and activity. Zero is for ever.
async fn days_kept(scene: &Scene) -> Vec<f64> {
    let (streams, mut days) = (scene.gateway.streams().await, Vec::new());
    for stream in Stream::ALL {
        days.push(streams.info(stream).await.config.max_age.div_duration_f64(Duration::from_hours(24)));
    }
    days
}

#[tokio::test]
async fn retention_is_a_control_event_that_reaches_the_streams() {
    let mut scene = Scene::start().await;
    assert_eq!(days_kept(&scene).await, [0.0, 90.0, 90.0]);

    let reply = scene.gateway.admin().patch("/settings", json!({"retention_days": 7})).await.ok();

    let last = scene.gateway.streams().await.events().await.pop().unwrap();
    assert!(matches!(&last.event.data, ControlEvent::RetentionSet(set) if set.days == 7), "{last:?}");
    assert_eq!(reply["revision"], last.sequence);
    assert_eq!(days_kept(&scene).await, [0.0, 7.0, 7.0]);
    scene.gateway.restart().await;
    assert_eq!(days_kept(&scene).await, [0.0, 7.0, 7.0]);
}

#[tokio::test]
async fn a_shorter_retention_removes_older_calls_from_activity_at_once() {
    let mut scene = Scene::start().await;
    scene.echo().await;
    let recent = scene.gateway.streams().await.events().await.remove(0).event;
    let ActivityEvent::CallStarted(call) = recent.data else { panic!("{recent:?}") };
    let old = Event::new(recent.actor, CallStarted { request_id: RequestId::generate(), ..call });
    scene.gateway.stop().await;
    let settings = LogSettings { data_dir: scene.gateway.data_dir(), ..LogSettings::default() };
    let log = Log::open(settings).await.unwrap();
    log.append_durably(&Event { time: recent.time - Duration::from_hours(30 * 24), ..old }).await.unwrap();
    log.close().await;
    scene.gateway.launch().await;
    let admin = scene.gateway.admin();
    assert_eq!(admin.activity("").await.len(), 2);

    admin.patch("/settings", json!({"retention_days": 7})).await.ok();

    until("the old call to go", async || scene.outcomes("").await == json!([["ok", null]])).await;
}
