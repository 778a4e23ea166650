//! Results arrive unchanged, however they are framed and whatever comes before them.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;
use crate::support::upstream::Framing;

const FRAMINGS: [Framing; 4] = [Framing::Json, Framing::JsonBatch, Framing::Sse, Framing::AwkwardSse];

#[tokio::test]
async fn numbers_keep_their_digits_both_ways() {
    let numbers = r#"{"id":9223372036854775807,"n":123456789012345678901234567890,"x":1.10,"y":1e999}"#;
    let name = "a \"quoted\" name";
    let server = FixtureUpstream::start([Tool::new(name)]).await;
    let reply = connect(&server.url(), LIMITS)
        .call_tool(name, raw("{}"), raw(numbers), CallOptions::default())
        .await
        .unwrap();
    assert_eq!(server.calls()[0].arguments.as_ref().unwrap().get(), numbers);
    assert!(reply.result.get().ends_with(&format!(r#""structuredContent":{numbers}}}"#)));
}

#[tokio::test]
async fn a_result_is_kept_as_sent_in_every_framing() {
    let result = r#"{"z":{"isError":true},"content":[{"type":"hologram","é":"\u00e9\ud800"}], "a":1.10}"#;
    let (server, client) = acting(Behaviour::Result(result.into())).await;
    for (framing, gzip) in FRAMINGS.into_iter().flat_map(|framing| [(framing, false), (framing, true)]) {
        server.configure(|settings| (settings.framing, settings.gzip) = (framing, gzip));
        let reply = act(&client).await.unwrap();
        assert_eq!((reply.result.get(), reply.is_error), (result, false), "{framing:?} {gzip}");
    }
}

#[tokio::test]
async fn a_large_result_is_delivered() {
    let (server, client) = acting(Behaviour::text(&"x".repeat(10_000_000))).await;
    for framing in [Framing::Json, Framing::Sse] {
        server.configure(|settings| settings.framing = framing);
        assert_eq!(act(&client).await.unwrap().result.get().matches('x').count(), 10_000_002);
    }
}

#[tokio::test]
async fn the_size_limit_is_exact_and_counts_decompressed_bytes() {
    let sized = |bytes: usize| Behaviour::Result(format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8)));
    let (server, client) =
        acting_within(sized(8), UpstreamLimits { max_result_bytes: 50_000, ..LIMITS }).await;
    for (framing, gzip) in FRAMINGS.into_iter().flat_map(|framing| [(framing, false), (framing, true)]) {
        server.configure(|settings| (settings.framing, settings.gzip) = (framing, gzip));
        server.change_tools([Tool::new("act").does(sized(50_000))]);
        assert_eq!(act(&client).await.unwrap().result.get().len(), 50_000);
        server.change_tools([Tool::new("act").does(sized(50_001))]);
        assert_fails(act(&client).await, (Outcome::Unknown, Cause::ResultTooLarge), "limit of 50000 bytes");
    }
}

#[tokio::test]
async fn an_oversized_reply_is_refused_before_it_is_whole() {
    let unfinished = format!("data: {}", "x".repeat(2_000_000));
    for (kind, gzip) in
        ["application/json", "text/event-stream"].into_iter().flat_map(|k| [(k, false), (k, true)])
    {
        let limits = UpstreamLimits { max_result_bytes: 50_000, ..LIMITS };
        let (server, client) = acting_within(Behaviour::http(200, kind, &unfinished), limits).await;
        server.configure(|settings| settings.gzip = gzip);
        assert_fails(act(&client).await, (Outcome::Unknown, Cause::ResultTooLarge), "limit of 50000 bytes");
    }
}

#[tokio::test]
async fn progress_arrives_under_the_clients_token() {
    let (server, client) = acting(Behaviour::Progress(2)).await;
    let (sender, mut progress) = mpsc::channel(8);
    client
        .call_tool(
            "act",
            raw("{}"),
            raw("{}"),
            CallOptions { progress: Some(sender), ..CallOptions::default() },
        )
        .await
        .unwrap();
    for step in 1..=2 {
        let expected = format!(r#"{{"progress":{step},"progressToken":"mine","total":2.0}}"#);
        assert_eq!(progress.recv().await.unwrap().params(raw(r#""mine""#)).get(), expected);
    }
    assert!(within_deadline("the channel's end", progress.recv()).await.is_none());
    act(&client).await.unwrap();
    assert!(!server.calls()[1].body.contains("progressToken"));
}

#[tokio::test]
async fn unread_progress_neither_holds_up_a_call_nor_counts_as_its_size() {
    let limits = UpstreamLimits { max_result_bytes: 1000, ..LIMITS };
    let (_server, client) = acting_within(Behaviour::Progress(2000), limits).await;
    let ((slow, _unread), (gone, _)) = (mpsc::channel(1), mpsc::channel(1));
    for sender in [slow, gone] {
        within_deadline(
            "the call",
            client.call_tool(
                "act",
                raw("{}"),
                raw("{}"),
                CallOptions { progress: Some(sender), ..CallOptions::default() },
            ),
        )
        .await
        .unwrap();
    }
}

#[tokio::test]
async fn the_servers_requests_are_answered() {
    for (method, place, expected) in
        [("ping", "/result", json!({})), ("sampling/createMessage", "/error/code", json!(-32601))]
    {
        let (server, client) = acting(Behaviour::Ask(method)).await;
        act(&client).await.unwrap();
        let answer: Value = serde_json::from_str(&server.received("response")[0].body).unwrap();
        assert_eq!(answer.pointer(place), Some(&expected));
    }
}

#[tokio::test]
async fn a_reply_that_the_server_ends_early_is_fetched_without_a_second_call() {
    let (server, client) = acting(Behaviour::Resume).await;
    assert!(act(&client).await.unwrap().result.get().contains("structuredContent"));
    server.configure(|settings| settings.stream_status = 404);
    assert_fails(act(&client).await, (Outcome::Unknown, Cause::ConnectionLost), "lost");
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn connections_are_used_again() {
    for framing in [Framing::Json, Framing::Sse] {
        let (server, client) = acting(Behaviour::Echo).await;
        server.configure(|settings| settings.framing = framing);
        for _ in 0..100 {
            act(&client).await.unwrap();
        }
        let connections: HashSet<_> = server.calls().iter().map(|call| call.connection).collect();
        assert!(connections.len() <= 5, "{framing:?} took {} connections", connections.len());
    }
}

#[tokio::test]
async fn open_calls_do_not_wait_for_each_other_and_get_their_own_answers() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.hold("act");
    let calls = join_all((0..200).map(async |n| {
        let reply = client
            .call_tool("act", raw("{}"), raw(&format!(r#"{{"n":{n}}}"#)), CallOptions::default())
            .await
            .unwrap();
        assert!(reply.result.get().ends_with(&format!(r#"{{"n":{n}}}}}"#)));
    }));
    tokio::join!(calls, async {
        server.wait_for("tools/call", 200).await;
        server.release();
    });
    assert_eq!(server.received("initialize").len(), 1);
}
