//! Opening, renewing and ending sessions.

use futures_util::future::join_all;

use super::*;
use crate::support::wait::until;

const FORGOTTEN: (Outcome, Cause) = (Outcome::NotSent, Cause::SessionRefused);

/// A session without a standing stream, so that only a request can find it forgotten.
async fn forgotten_with(status: u16) -> (FixtureUpstream, Upstream) {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| (settings.stream_status, settings.unknown_session_status) = (405, status));
    client.list_tools().await.unwrap();
    server.forget_sessions();
    (server, client)
}

#[tokio::test]
async fn requests_carry_the_revision_that_the_server_chose() {
    for (version, sessions) in [("2025-03-26", true), ("2025-06-18", false), ("2025-11-25", true)] {
        let (server, client) = acting(Behaviour::Echo).await;
        server.configure(|settings| (settings.version, settings.sessions) = (version, sessions));
        act(&client).await.unwrap();
        let requests = server.requests().split_off(1);
        assert_eq!([&requests[0].method, &requests[1].method], ["initialize", "notifications/initialized"]);
        for request in &requests[1..] {
            assert_eq!(request.headers["mcp-protocol-version"], version);
            assert_eq!(request.headers.contains_key("mcp-session-id"), sessions);
        }
    }
}

#[tokio::test]
async fn an_unknown_revision_is_refused_and_its_session_ended() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| settings.version = "2030-01-01");
    assert_fails(act(&client).await, (Outcome::NotSent, Cause::BadReply), "none of the MCP revisions");
    server.wait_for("DELETE", 1).await;
}

#[tokio::test]
async fn a_forgotten_session_refuses_its_calls_and_is_renewed_once() {
    for status in [404, 400] {
        let (server, client) = forgotten_with(status).await;
        let mut changes = client.tool_changes();
        changes.mark_unchanged();
        server.hold("act");
        let (refused, ()) = tokio::join!(join_all((0..20).map(|_| act(&client))), async {
            server.wait_for("tools/call", 20).await;
            server.release();
        });
        for call in refused {
            assert_fails(call, FORGOTTEN, "no longer knows the session");
        }
        assert_eq!(server.received("ping").is_empty(), status == 404);
        assert!(join_all((0..20).map(|_| act(&client))).await.iter().all(Result::is_ok));
        within_deadline("the change", changes.changed()).await.unwrap();
        assert_eq!((server.calls().len(), server.received("initialize").len()), (40, 2));
        assert_eq!(server.received("server/discover").len(), 1);
    }
}

#[tokio::test]
async fn a_listing_renews_a_forgotten_session_and_asks_again() {
    for status in [404, 400] {
        let (_server, client) = forgotten_with(status).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_restart_is_noticed_without_a_call() {
    let (server, client) = acting(Behaviour::Echo).await;
    client.list_tools().await.unwrap();
    server.restart().await;
    server.wait_for("notifications/initialized", 2).await;
    act(&client).await.unwrap();
    assert_eq!((server.calls().len(), server.received("initialize").len()), (1, 2));
}

#[tokio::test]
async fn a_server_without_a_route_for_get_keeps_its_session() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| settings.stream_status = 404);
    client.list_tools().await.unwrap();
    server.wait_for("ping", 1).await;
    act(&client).await.unwrap();
    assert_eq!(server.received("initialize").len(), 1);
}

#[tokio::test]
async fn callers_share_the_failure_of_a_hanging_handshake() {
    let short = Duration::from_secs(1);
    for limits in
        [UpstreamLimits { list_timeout: short, ..LIMITS }, UpstreamLimits { call_timeout: short, ..LIMITS }]
    {
        let (server, client) = acting_within(Behaviour::Echo, limits).await;
        server.hold("initialize");
        for call in join_all((0..50).map(|_| act(&client))).await {
            assert_fails(call, (Outcome::NotSent, Cause::TimedOut), "within 1s");
        }
        assert_eq!((server.received("initialize").len(), server.calls().len()), (1, 0));
        server.release();
        act(&client).await.unwrap();
    }
}

#[tokio::test]
async fn a_call_after_the_server_closed_idle_connections_is_sent_once() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.configure(|settings| {
        (settings.idle_timeout, settings.stream_status) = (Some(Duration::from_millis(500)), 405);
    });
    act(&client).await.unwrap();
    until("idle connections to close", async || server.open_connections() == 0).await;
    act(&client).await.unwrap();
    assert_eq!(server.calls().len(), 2);
}

#[tokio::test]
async fn closing_ends_the_session_even_if_the_server_hangs() {
    let (server, client) = acting(Behaviour::Echo).await;
    act(&client).await.unwrap();
    server.hold("DELETE");
    within_deadline("the close", client.close()).await;
    assert_fails(act(&client).await, (Outcome::NotSent, Cause::Unreachable), "closed");
    assert_eq!((server.received("DELETE").len(), server.received("initialize").len()), (1, 1));
}

#[tokio::test]
async fn dropping_ends_the_session_and_leaves_nothing_open() {
    let (server, client) = acting(Behaviour::Echo).await;
    client.list_tools().await.unwrap();
    drop(client);
    let session = |method| server.received(method)[0].headers["mcp-session-id"].clone();
    server.wait_for("DELETE", 1).await;
    assert_eq!(session("DELETE"), session("tools/list"));
    until("connections to close", async || server.open_connections() == 0).await;
}

#[tokio::test]
async fn a_call_that_our_own_close_cuts_off_is_unknown() {
    let (server, client) = acting(Behaviour::Echo).await;
    server.hold("act");
    let (call, ()) = tokio::join!(act(&client), async {
        server.wait_for("tools/call", 1).await;
        client.close().await;
        server.release();
    });
    assert_fails(call, (Outcome::Unknown, Cause::ConnectionLost), "lost");
}

#[tokio::test]
async fn tasks_share_one_session() {
    let (server, client) = acting(Behaviour::Echo).await;
    let client = std::sync::Arc::new(client);
    let tasks = (0..8).map(|_| {
        let client = client.clone();
        tokio::spawn(async move { client.list_tools().await.and(act(&client).await) })
    });
    assert!(join_all(tasks).await.into_iter().all(|task| task.unwrap().is_ok()));
    assert_eq!((server.received("initialize").len(), server.received("GET").len()), (1, 1));
}
