//! Committing, replaying and guarding control events.

use futures_util::{FutureExt, future::try_join_all};
use serde_json::value::RawValue;
use toolgate_events::control::{DefinitionsStored, ProjectDeleted, RetentionSet};

use super::*;
use crate::log::history::History;

const CONTROL: &str = Stream::Control.name();

#[tokio::test]
async fn concurrent_commits_each_decide_on_the_one_before_and_replay_the_same() {
    let (folder, log) = new_log().await;
    let next =
        |view: &ControlView| Ok::<_, LogError>(Some(project(&format!("p{}", view.projects.len())).into()));
    let views = try_join_all((0..20).map(|_| log.control().commit(None, next))).await.unwrap();
    assert!(views.iter().all(|view| view.projects.len() as u64 == view.revision));
    assert_eq!(*log.control().changes().borrow(), 20);

    let view = log.control().commit::<LogError>(None, |_| Ok(None)).await.unwrap();
    assert_eq!(view.revision, 20);
    let (identity, hash) = (log.identity(), log.token_hash("token"));
    let log = reopen(&folder, log).await;
    assert_eq!((log.control().view(), log.identity(), log.token_hash("token")), (view, identity, hash));

    let (_other_folder, other) = new_log().await;
    assert!(other.identity() != identity && other.token_hash("token") != hash);
    tokio::join!(log.close(), other.close());
}

#[tokio::test]
async fn an_event_that_cannot_be_folded_or_stored_is_refused() {
    let (_folder, log) = new_log().await;
    let absent = ProjectDeleted { project: project("absent").project };
    assert!(matches!(commit(&log, absent).await, Err(LogError::Invalid(_))));
    let definition =
        format!(r#"{{"name":"big","description":"{}","inputSchema":{{}}}}"#, "x".repeat(1 << 20));
    let huge = DefinitionsStored { definitions: vec![RawValue::from_string(definition).unwrap()] };
    assert!(matches!(commit(&log, huge).await, Err(LogError::TooLarge { .. })));
    assert_eq!(commit(&log, project("fine")).await.unwrap().revision, 1);
    log.close().await;
}

#[tokio::test]
async fn a_cancelled_commit_still_takes_effect() {
    let (_folder, log) = new_log().await;
    assert!(commit(&log, project("first")).now_or_never().is_none());
    assert_eq!(commit(&log, project("second")).await.unwrap().projects.len(), 2);
    log.close().await;
}

#[tokio::test]
async fn forged_and_copied_messages_are_ignored() {
    let (folder, log) = new_log().await;
    let stranger = stranger(&folder).await;
    commit(&log, project("old")).await.unwrap();
    commit(&log, ProjectDeleted { project: project("old").project }).await.unwrap();

    let copy = stored(&stranger, CONTROL, 1).await;
    let forged = Event::<ControlEvent>::new(None, project("forged")).encode();
    let unsigned = Outgoing::new(copy.subject.to_string(), forged.clone());
    let mut expected = 2;
    for message in [copy.clone(), Outgoing { payload: forged.into(), ..copy }, unsigned] {
        stranger.append(message).await.unwrap();
        expected += 2;
        assert_eq!(commit(&log, project("ours")).await.unwrap().revision, expected);
    }
    stranger.append(Outgoing::new("toolgate.control.noise".into(), Vec::new())).await.unwrap();
    let log = reopen(&folder, log).await;
    let view = commit(&log, project("ours")).await.unwrap();
    assert_eq!((view.revision, view.projects.len()), (10, 1));
    log.close().await;
}

#[tokio::test]
async fn an_unconfirmed_event_is_followed_and_later_times_do_not_fall_behind_it() {
    let (folder, log) = new_log().await;
    let mut event = Event::new(None, project("unconfirmed"));
    event.time += chrono::Duration::hours(1);
    let (message, _) = History::new(log.0.keys.public()).extended(&log.0.keys, event.clone()).unwrap();
    stranger(&folder).await.append(message).await.unwrap();
    timeout(DEADLINE, log.control().changes().wait_for(|&revision| revision == 1)).await.unwrap().unwrap();
    assert_eq!(commit(&log, project("next")).await.unwrap().time, event.time);
    log.close().await;
}

#[tokio::test]
async fn a_gap_in_the_chain_halts() {
    let (folder, log) = new_log().await;
    let (keys, stranger) = (&log.0.keys, stranger(&folder).await);
    let (lost, history) =
        History::new(keys.public()).extended(keys, Event::new(None, project("lost"))).unwrap();
    let (second, _) = history.extended(keys, Event::new(None, project("second"))).unwrap();
    stranger.append(Outgoing { payload: "altered".into(), ..lost }).await.unwrap();
    stranger.append(second).await.unwrap();

    eventually(|| matches!(log.health(), Err(LogError::Halted(_)))).await;
    assert!(log.control().view().projects.is_empty());
    assert!(matches!(commit(&log, project("more")).await, Err(LogError::Halted(_))));
    assert!(matches!(log.append_durably(&call()).await, Err(LogError::Halted(_))));
    log.close().await;
    assert!(
        refusal(settings(folder.path())).await.contains("control event 2: an event before it is missing")
    );
}

#[tokio::test]
async fn control_events_cannot_be_deleted() {
    let (folder, log) = new_log().await;
    commit(&log, project("kept")).await.unwrap();
    let stranger = stranger(&folder).await;
    stranger.erase_message(CONTROL, 1).await.unwrap_err();
    stranger.client.request(format!("$JS.API.STREAM.PURGE.{CONTROL}"), "".into()).await.unwrap();
    let log = reopen(&folder, log).await;
    assert_eq!(log.control().view().revision, 1);
    log.close().await;
}

#[tokio::test]
async fn retention_sets_the_age_of_sessions_and_activity() {
    let (folder, log) = new_log().await;
    let days = async |log: &Log| {
        let mut days = Vec::new();
        for stream in Stream::ALL {
            let config = log.0.store.nats.stream(stream.name()).await.unwrap().unwrap().config;
            days.push(config["max_age"].as_u64().unwrap() / 86_400_000_000_000);
        }
        days
    };
    assert_eq!(days(&log).await, [0, 90, 90]);
    commit(&log, RetentionSet { days: 400 }).await.unwrap();
    assert_eq!(days(&log).await, [0, 400, 400]);
    log.0.store.retain(7).await.unwrap();
    let log = reopen(&folder, log).await;
    assert_eq!(days(&log).await, [0, 400, 400]);
    log.close().await;
}
