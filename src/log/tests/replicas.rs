//! Reading where a consumer may lie on a replica that lacks messages.

use serde_json::{Value, json};

use super::*;
use crate::log::nats::Cursor;

const STREAM: &str = "REPLICATED";

/// The sequences that a cursor reads once its consumer passes over the subject `lacking`.
async fn read_past_a_lack(nats: &Nats) -> Vec<u64> {
    let mut cursor = Cursor::new(nats.clone(), STREAM, Start::After(0));
    let (mut page, mut read) = (cursor.next().await.unwrap(), Vec::new());

    // No replica can be made to lose a message, but a filter has a consumer deliver just what it would.
    let listed: Value = nats.require(&format!("CONSUMER.LIST.{STREAM}"), &json!({})).await.unwrap();
    for consumer in listed["consumers"].as_array().unwrap() {
        let (name, mut config) = (consumer["name"].as_str().unwrap(), consumer["config"].clone());
        (config["name"], config["filter_subject"]) = (json!(name), json!("replicated.held"));
        nats.require::<Value>(&format!("CONSUMER.DELETE.{STREAM}.{name}"), &json!({})).await.unwrap();
        let filtered = json!({"stream_name": STREAM, "config": config});
        nats.require::<Value>(&format!("CONSUMER.CREATE.{STREAM}.{name}"), &filtered).await.unwrap();
    }

    loop {
        read.extend(page.messages.iter().map(|message| message.sequence));
        if page.caught_up {
            return read;
        }
        page = cursor.next().await.unwrap();
    }
}

#[tokio::test]
async fn on_a_cluster_a_jump_in_sequences_is_checked_with_the_leader() {
    let (folder, log) = new_log().await;
    let mut nats = stranger(&folder).await;
    nats.ensure_stream(STREAM, "replicated.", json!({})).await.unwrap();
    for subject in ["held", "held", "held", "held", "lacking", "held"] {
        nats.append(Outgoing::new(format!("replicated.{subject}"), vec![0])).await.unwrap();
    }
    nats.erase_message(STREAM, 3).await.unwrap();

    // A single server's consumer is believed.
    assert_eq!(timeout(DEADLINE, read_past_a_lack(&nats)).await.unwrap(), [1, 2, 4, 6]);
    nats.is_cluster = true;
    assert_eq!(timeout(DEADLINE, read_past_a_lack(&nats)).await.unwrap(), [1, 2, 4, 5, 6]);
    log.close().await;
}
