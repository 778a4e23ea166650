//! Appending and reading activity and session events.

use super::*;

#[tokio::test]
async fn the_group_commit_follows_the_stream_into_new_blocks() {
    let (folder, log) = new_log().await;
    let stranger = stranger(&folder).await;
    let blocks = folder.path().join("nats/store/jetstream/$G/streams/TOOLGATE_ACTIVITY/msgs");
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
