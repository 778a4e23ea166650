//! Appending and reading activity and session events.

use std::collections::HashSet;

use secrecy::ExposeSecret;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use toolgate_events::{ContextId, SessionEvent, sessions::ContextClosed};

use super::*;
use crate::log::writer::BACKLOG;

const ACTIVITY: &str = Stream::Activity.name();

fn emit(log: &Log, count: usize) -> Vec<EventId> {
    (0..count).map(|_| call()).inspect(|event| log.emit(event)).map(|event| event.id).collect()
}

#[tokio::test]
async fn the_group_commit_follows_the_stream_into_new_blocks() {
    let (folder, log) = new_log().await;
    let stranger = stranger(&folder).await;
    let blocks = blocks(&folder, ACTIVITY);
    let mut written = Vec::new();
    // The second round passes a whole block between two syncs.
    for block in [1, 3, 4] {
        while !blocks.join(format!("{block}.blk")).exists() {
            stranger
                .append(Outgoing::new("toolgate.activity.filler".into(), vec![0; 1_000_000]))
                .await
                .unwrap();
        }
        let event = call();
        log.append_durably(&event).await.unwrap();
        written.push(event.id);
        assert_eq!(log.0.store.disk.newest_synced_block(Stream::Activity), block);
    }
    assert_eq!(activity(&log).await, written);
    log.close().await;
}

#[tokio::test]
async fn closing_stores_what_was_emitted_and_a_reader_resumes_anywhere() {
    let (folder, log) = new_log().await;
    let first = log.read::<ActivityEvent>(Start::After(0)).next().await.unwrap();
    assert_eq!((first.events.len(), first.position, first.caught_up), (0, 0, true));

    let emitted = emit(&log, 10_000);
    let log = reopen(&folder, log).await;
    assert_eq!(activity(&log).await, emitted);
    assert_eq!(
        read_to_head(&log, &mut log.read::<ActivityEvent>(Start::After(9_990))).await,
        emitted[9_990..]
    );
    for start in [10_000, 20_000] {
        let batch = log.read::<ActivityEvent>(Start::After(start)).next().await.unwrap();
        assert_eq!((batch.events.len(), batch.position, batch.caught_up), (0, 10_000, true));
    }
    log.close().await;
}

#[tokio::test]
async fn sessions_are_read_from_a_time() {
    let (_folder, log) = new_log().await;
    let append = async || {
        let event = Event::new(None, ContextClosed { context: ContextId::generate() });
        log.append(&event).await.unwrap();
        event.id
    };
    let since = async |time| read_to_head(&log, &mut log.read::<SessionEvent>(Start::Since(time))).await;
    let beginning = chrono::Utc::now();
    assert_eq!(since(beginning).await, []);
    let early = append().await;
    let middle = chrono::Utc::now();
    let late = append().await;
    assert_eq!(since(beginning).await, [early, late]);
    assert_eq!(since(middle).await, [late]);
    assert_eq!(since(chrono::Utc::now()).await, []);
    log.close().await;
}

#[tokio::test]
async fn a_waiting_reader_gets_each_event_even_if_it_is_cancelled() {
    let (_folder, log) = new_log().await;
    let mut reader = log.read::<ActivityEvent>(Start::After(0));
    assert_eq!(read_to_head(&log, &mut reader).await, []);
    for _ in 0..3 {
        assert!(timeout(Duration::from_millis(50), reader.next()).await.is_err());
        let emitted = emit(&log, 3);
        assert_eq!(read_to_head(&log, &mut reader).await, emitted);
    }
    log.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_confirmed_or_emitted_is_lost_when_the_server_is_killed() {
    let (folder, log) = new_log().await;
    let stop = tokio_util::sync::CancellationToken::new();
    let caller = |(log, stop): (Log, tokio_util::sync::CancellationToken)| async move {
        let (mut kept, mut refused) = (Vec::new(), Vec::new());
        while !stop.is_cancelled() {
            let event = call();
            match log.append_durably(&event).await {
                Ok(()) => kept.push(event.id),
                Err(LogError::Unavailable(_)) => refused.push(event.id),
                Err(error) => assert!(matches!(error, LogError::Uncertain(_)), "{error}"),
            }
            kept.extend(emit(&log, 1));
            sleep(Duration::from_millis(1)).await;
        }
        (kept, refused)
    };
    let callers: Vec<_> = (0..8).map(|_| tokio::spawn(caller((log.clone(), stop.clone())))).collect();
    let mut reader = log.read::<ActivityEvent>(Start::After(0));
    let mut read = Vec::new();
    for round in 1..=3 {
        let goal = read.len() + 300;
        while read.len() < goal {
            read.extend(reader.next().await.unwrap().events.iter().map(|recorded| recorded.event.id));
        }
        crash_server(&folder, &log).await;
        assert_eq!(commit(&log, project(&format!("p{round}"))).await.unwrap().revision, round);
    }
    stop.cancel();
    let outcomes = futures_util::future::try_join_all(callers).await.unwrap();
    read.extend(read_to_head(&log, &mut reader).await);
    assert_eq!(read, activity(&log).await);

    let mut seen = HashSet::new();
    read.retain(|id| seen.insert(*id));
    assert!(outcomes.iter().any(|(_, refused)| !refused.is_empty()));
    for (kept, refused) in outcomes {
        let own: HashSet<_> = kept.iter().collect();
        assert_eq!(read.iter().copied().filter(|id| own.contains(id)).collect::<Vec<_>>(), kept);
        assert!(refused.iter().all(|id| !seen.contains(id)));
    }
    log.close().await;
}

#[tokio::test]
async fn a_frozen_server_leaves_one_append_uncertain_and_the_next_refused() {
    let (folder, log) = new_log().await;
    kill_process(server_pid(&folder), Signal::STOP).unwrap();
    // The signal reaches the server's threads one by one.
    let error = loop {
        if let Err(error) = log.append_durably(&call()).await {
            break error;
        }
    };
    assert!(matches!(error, LogError::Uncertain(_)), "{error}");
    assert!(matches!(log.append_durably(&call()).await, Err(LogError::Unavailable(_))));
    assert!(log.health().is_err());
    kill_process(server_pid(&folder), Signal::CONT).unwrap();
    eventually(|| log.health().is_ok()).await;
    log.append_durably(&call()).await.unwrap();
    log.close().await;
}

#[tokio::test]
async fn a_full_backlog_refuses_appends_until_it_drains() {
    let (_folder, log) = new_log().await;
    // On this single thread the writer cannot run meanwhile.
    let message = log.message(&call());
    (0..=BACKLOG).for_each(|_| log.0.activity.emit(message.clone(), BACKLOG));
    assert_eq!(log.0.activity.backlog(), BACKLOG);
    assert!(matches!(log.append_durably(&call()).await, Err(LogError::Unavailable(_))));
    eventually(|| log.0.activity.backlog() == 0).await;
    log.append_durably(&call()).await.unwrap();
    assert_eq!(log.head(Stream::Activity).await.unwrap(), BACKLOG as u64 + 1);
    log.close().await;
}

#[tokio::test]
async fn foreign_messages_are_passed_over() {
    let (folder, log) = new_log().await;
    let stranger = stranger(&folder).await;
    let mut ours = emit(&log, 2);
    log.head(Stream::Activity).await.unwrap();
    let original = stored(&stranger, ACTIVITY, 1).await;
    stranger.append(Outgoing { payload: call().encode().into(), ..original.clone() }).await.unwrap();
    stranger.append(Outgoing { subject: "toolgate.activity.call.denied".into(), ..original }).await.unwrap();

    // Headers that no client library would write: one malformed, and one that poses as the server's status.
    let url = url::Url::parse(url(&folder).expose_secret()).unwrap();
    let mut socket = BufReader::new(TcpStream::connect(("127.0.0.1", url.port().unwrap())).await.unwrap());
    let login = serde_json::json!({"user": url.username(), "pass": url.password(), "headers": true});
    let mut script = format!("CONNECT {login}\r\n");
    for header in ["NATS/1.0\r\nno colon\r\n\r\n", "NATS/1.0 404 No Messages\r\n\r\n"] {
        script += &format!("HPUB toolgate.activity.raw {0} {0}\r\n{header}\r\n", header.len());
    }
    socket.write_all((script + "PING\r\n").as_bytes()).await.unwrap();
    let mut lines = socket.lines();
    while lines.next_line().await.unwrap().unwrap() != "PONG" {}

    ours.extend(emit(&log, 2));
    log.head(Stream::Activity).await.unwrap();
    assert_eq!(stranger.append(Outgoing::new(call().subject(), call().encode())).await.unwrap(), 9);
    assert_eq!(activity(&log).await, ours);
    log.close().await;
}

#[tokio::test]
async fn a_reader_reaches_the_head_over_events_that_are_gone() {
    let (folder, log) = new_log().await;
    let emitted = emit(&log, 5);
    log.head(Stream::Activity).await.unwrap();
    let stranger = stranger(&folder).await;
    for sequence in [1, 3, 5] {
        stranger.erase_message(ACTIVITY, sequence).await.unwrap();
    }
    assert_eq!(activity(&log).await, [emitted[1], emitted[3]]);

    stranger.client.request(format!("$JS.API.STREAM.PURGE.{ACTIVITY}"), "".into()).await.unwrap();
    let log = reopen(&folder, log).await;
    let batch = log.read::<ActivityEvent>(Start::After(0)).next().await.unwrap();
    assert_eq!((batch.events.len(), batch.position, batch.caught_up), (0, 5, true));
    log.append_durably(&call()).await.unwrap();
    log.close().await;
}

#[tokio::test]
async fn an_authentic_event_that_cannot_be_read_halts_the_reader() {
    let (_folder, log) = new_log().await;
    let before = emit(&log, 3);
    let later = String::from_utf8(call().encode()).unwrap().replace("call.finished", "call.later");
    log.0.activity.append(log.0.keys.authenticate(call().subject(), later.into())).await.unwrap();
    log.append_durably(&call()).await.unwrap();

    let (mut reader, mut read) = (log.read::<ActivityEvent>(Start::After(0)), Vec::new());
    while let Ok(batch) = reader.next().await {
        assert!(batch.position <= 3 && !batch.caught_up);
        read.extend(batch.events.iter().map(|recorded| recorded.event.id));
    }
    assert_eq!(read, before);
    assert!(matches!(reader.next().await, Err(LogError::Halted(cause)) if cause.contains("event 4 ")));
    log.close().await;
}

#[tokio::test]
async fn an_unexpected_layout_is_fatal() {
    let (folder, log) = new_log().await;
    log.append_durably(&call()).await.unwrap();
    let blocks = blocks(&folder, ACTIVITY);
    fs::rename(blocks.join("1.blk"), blocks.join("1.moved")).unwrap();
    assert!(matches!(log.append_durably(&call()).await, Err(LogError::Fatal(_))));
    assert!(matches!(log.failed().await, LogError::Fatal(_)));
    assert!(log.health().is_err());
    log.close().await;
}

#[tokio::test]
async fn a_busy_reader_misses_neither_our_events_nor_a_strangers_message() {
    let (folder, log) = new_log().await;
    let (stranger, mut reader) = (stranger(&folder).await, log.read::<ActivityEvent>(Start::After(0)));
    read_to_head(&log, &mut reader).await;
    let mut is_erased = false;
    for round in 0..6 {
        let mut emitted = Vec::new();
        for part in 0..2 {
            emitted.extend(emit(&log, 200));
            let head = log.head(Stream::Activity).await.unwrap();
            if round % 3 == part + 1 {
                stranger.append(Outgoing::new("toolgate.activity.foreign".into(), vec![1])).await.unwrap();
            } else if !std::mem::replace(&mut is_erased, true) {
                // Only a reader that does not ask NATS can still see this one.
                stranger.erase_message(ACTIVITY, head - 5).await.unwrap();
            }
        }
        assert_eq!(read_to_head(&log, &mut reader).await, emitted, "round {round}");
    }
    log.close().await;
}
