//! Databases that are not as this log left them.

use tempfile::TempDir;

use super::*;

#[tokio::test]
async fn rows_survive_a_restart_at_any_path_but_not_a_change_of_log() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a b?mode=ro#%41 é:\\.db");
    for (log, checkpoint, rows) in [("one", 0, 0), ("one", 9, 1), ("two", 0, 0)] {
        let path = path.clone();
        let open =
            tokio::spawn(async move { ActivityStore::open_sqlite(&path, Digest::of(log), None).await });
        let store = open.await.unwrap().unwrap();
        assert_eq!(store.checkpoint().await.unwrap(), checkpoint);
        assert_eq!(calls(&store, &everything(), json!({})).await.len(), rows);
        store.apply(0, &[record(1, started(1))], 9).await.unwrap();
        store.close().await;
    }
    assert_eq!(Vec::from_iter(folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path())), [path]);
}

#[tokio::test]
async fn another_logs_rows_in_postgres_are_left_alone() {
    let database = Fixture::postgres();
    let owner = database.with(&[record(1, started(1))]).await;
    let stranger = ActivityStore::postgres(&database.url(), Digest::of("another log"), None).unwrap();
    let attempts = [
        stranger.prepare().await,
        stranger.reset().await,
        stranger.prune(at(9)).await,
        stranger.reach(1).await,
        stranger.apply(1, &[record(2, started(2))], 2).await,
    ];
    assert!(attempts.iter().all(|attempt| matches!(attempt, Err(StoreError::OtherLog))), "{attempts:?}");
    assert_eq!(calls(&owner, &everything(), json!({})).await, [1]);
}

#[tokio::test]
async fn of_two_copies_of_a_log_the_one_that_started_last_keeps_postgres() {
    let database = Fixture::postgres();
    let copy = |restored| ActivityStore::postgres(&database.url(), Digest::of("log"), restored).unwrap();
    let (original, restored) = (copy(None), copy(Some(at(9))));
    original.prepare().await.unwrap();
    restored.prepare().await.unwrap();
    restored.apply(0, &[record(1, started(1))], 1).await.unwrap();
    assert!(matches!(original.prepare().await, Err(StoreError::OtherLog)));
    assert_eq!(calls(&restored, &everything(), json!({})).await, [1]);
    copy(None).prepare().await.unwrap();
    assert_eq!(original.checkpoint().await.unwrap(), 0);
}

#[tokio::test]
async fn damage_that_a_query_finds_is_named() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("activity.db");
    let store = ActivityStore::open_sqlite(&path, Digest::of("log"), None).await.unwrap();
    let events = Vec::from_iter((1..=8000).map(|call| record(call, started(call))));
    store.apply(0, &events, 8000).await.unwrap();
    store.close().await;
    let mut bytes = std::fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    let store = ActivityStore::open_sqlite(&path, Digest::of("log"), None).await.unwrap();
    let page = store.page(&everything(), &ActivityQuery::default()).await;
    assert!(matches!(page, Err(StoreError::Damaged)), "{page:?}");
}
