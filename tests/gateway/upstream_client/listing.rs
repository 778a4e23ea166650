//! Listing tools, and learning that they changed.

use serde_json::json;

use super::*;
use crate::support::upstream::Paging;

fn numbered(count: usize) -> impl Iterator<Item = Tool> {
    (0..count).map(|n| Tool::defined(json!({"name": format!("tool-{n}"), "description": "x".repeat(2000)})))
}

#[tokio::test]
async fn every_page_is_listed_in_order() {
    for (count, paging, pages) in [(7, Paging::PagesOf(3), 3), (1000, Paging::None, 1)] {
        let server = FixtureUpstream::start(numbered(count)).await;
        server.configure(|settings| settings.paging = paging);
        let tools = connect(&server.url(), LIMITS).list_tools().await.unwrap();
        assert_eq!((tools.len(), server.received("tools/list").len()), (count, pages));
        assert!(tools.iter().enumerate().all(|(n, tool)| tool.get().contains(&format!("\"tool-{n}\""))));
    }
}

#[tokio::test]
async fn a_listing_stops_at_its_limits() {
    for (count, paging, cause, words) in [
        (1, Paging::Circular, Cause::BadReply, "repeats a cursor"),
        (1, Paging::Endless, Cause::BadReply, "empty pages"),
        (6, Paging::PagesOf(2), Cause::ResultTooLarge, "the limit of 5 tools"),
        (10, Paging::PagesOf(5), Cause::ResultTooLarge, "the limit of 15000 bytes"),
    ] {
        let server = FixtureUpstream::start(numbered(count)).await;
        server.configure(|settings| settings.paging = paging);
        let client =
            connect(&server.url(), UpstreamLimits { max_tools: 5, max_result_bytes: 15_000, ..LIMITS });
        assert_fails(within_deadline("a stop", client.list_tools()).await, (Outcome::Unknown, cause), words);
    }
}

#[tokio::test]
async fn a_listing_that_hangs_times_out() {
    let limits = UpstreamLimits { list_timeout: Duration::from_millis(300), ..LIMITS };
    let (server, client) = acting_within(Behaviour::Echo, limits).await;
    server.hold("tools/list");
    let error = within_deadline("the timeout", client.list_tools()).await.unwrap_err();
    assert_eq!(
        (error.cause(), &*error.to_string()),
        (Cause::TimedOut, "the server did not answer within 300ms")
    );
}

#[tokio::test]
async fn definitions_are_kept_as_sent() {
    let definition = r##"{"name":"a.b","x-new":1.10,"outputSchema":{"$ref":"#/$defs/n","$defs":{"n":{"maximum":123456789012345678901234567890}}},"inputSchema":{"definitions":{}}}"##;
    let server = FixtureUpstream::start([Tool::defined(definition)]).await;
    assert_eq!(connect(&server.url(), LIMITS).list_tools().await.unwrap()[0].get(), definition);
}

#[tokio::test]
async fn a_change_is_heard_on_the_standing_stream() {
    let (server, client) = acting(Behaviour::Echo).await;
    let mut changes = client.tool_changes();
    client.list_tools().await.unwrap();
    server.change_tools(numbered(2));
    within_deadline("the change", changes.changed()).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_change_is_heard_inside_a_reply() {
    let (server, client) = acting(Behaviour::AnnounceChange).await;
    server.configure(|settings| settings.stream_status = 405);
    let changes = client.tool_changes();
    act(&client).await.unwrap();
    assert!(changes.has_changed().unwrap());
}

#[tokio::test]
async fn a_stream_that_was_lost_and_regained_counts_as_a_change() {
    let (server, client) = acting(Behaviour::Echo).await;
    let mut changes = client.tool_changes();
    client.list_tools().await.unwrap();
    server.wait_for("GET", 1).await;
    server.configure(|settings| settings.stream_status = 404);
    server.end_streams();
    server.wait_for("GET", 3).await;
    changes.mark_unchanged();
    server.configure(|settings| settings.stream_status = 200);
    within_deadline("the change", changes.changed()).await.unwrap();
    assert_eq!(server.received("initialize").len(), 1);
}

#[tokio::test]
async fn a_stream_that_opens_after_the_listing_counts_as_a_change() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.hold("GET");
    let mut changes = client.tool_changes();
    within_deadline("the listing", client.list_tools()).await.unwrap();
    assert!(!changes.has_changed().unwrap());
    server.release();
    within_deadline("the change", changes.changed()).await.unwrap();
}
