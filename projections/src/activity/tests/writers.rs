//! Several nodes on one database.

use super::*;

async fn a_batch_that_would_leave_a_gap_is_refused(database: Fixture) {
    let (writer, other) = (database.with(&[record(1, started(1))]).await, database.open().await);
    other.reset().await.unwrap();
    let refused = writer.apply(1, &[record(2, started(2))], 2).await;
    assert!(matches!(refused, Err(StoreError::WentBack)), "{refused:?}");
    assert_eq!(other.checkpoint().await.unwrap(), 0);
}

async fn a_writer_learns_the_labels_that_another_has_added(database: Fixture) {
    let (writers, servers) = ([database.open().await, database.open().await], ["a", "b", "c", "b", "b", "c"]);
    for (call, server) in (1..).zip(servers) {
        let event = record(call, CallStarted { server: server.parse().unwrap(), ..started(call) });
        writers[call as usize % 2].apply(call - 1, &[event], call).await.unwrap();
    }
    let items = items(&writers[0], &everything(), json!({})).await;
    assert_eq!(Vec::from_iter(items.iter().rev().flat_map(|item| item.server.as_deref())), servers);
}

on_both!(a_writer_learns_the_labels_that_another_has_added, a_batch_that_would_leave_a_gap_is_refused);

#[tokio::test]
async fn two_writers_count_each_call_once_and_a_third_node_never_sees_otherwise() {
    const CALLS: u64 = 600;
    const APART: u64 = 200;
    let database = Fixture::postgres();
    let (one, two, reader) = tokio::join!(database.open(), database.open(), database.open());
    let events = Vec::from_iter(
        (1..=CALLS).map(|call| Recorded { sequence: call * APART, ..record(call, started(call)) }),
    );
    let write = async |store: &ActivityStore, size| {
        for batch in events.chunks(size) {
            store.apply(batch[0].sequence - APART, batch, batch[batch.len() - 1].sequence).await.unwrap();
        }
    };
    let read = async {
        for wanted in (10..=CALLS).step_by(10) {
            reader.reach(wanted * APART).await.unwrap();
            let usage = reader.usage(&everything(), &UsageQuery::default(), at(999)).await.unwrap().unwrap();
            let most = reader.checkpoint().await.unwrap() / APART;
            assert!((wanted..=most).contains(&usage.items[0].calls), "{wanted} {most} {usage:?}");
        }
    };
    tokio::join!(write(&one, 7), write(&two, 11), read);
    assert_eq!(calls(&reader, &everything(), json!({})).await, Vec::from_iter((1..=CALLS).rev()));
}
