//! The streams as server-sent events.

use std::process::Stdio;

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::Method;
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpSocket,
};

use crate::support::{
    api::{Api, Reply},
    checks::described,
    scene::{Scene, labelled_call},
    wait::{until, within_deadline},
};

struct Feed(BoxStream<'static, Sse>);

impl Feed {
    async fn open(api: &Api, path: &str, after: Option<&Value>) -> Self {
        let request = api.request(Method::GET, &format!("/events/{path}"));
        let request =
            after.into_iter().fold(request, |request, id| request.header("last-event-id", id.to_string()));
        let body = request.send().await.unwrap().error_for_status().unwrap().bytes_stream();
        Self(SseStream::from_bytes_stream(body).map(Result::unwrap).boxed())
    }

    async fn next(&mut self) -> Value {
        loop {
            let frame = within_deadline("an event", self.0.next()).await.unwrap();
            let Some(data) = frame.data else { continue };
            let data: Value = serde_json::from_str(&data).unwrap();
            assert_eq!(frame.id, data.get("sequence").map(Value::to_string));
            return data;
        }
    }

    /// The next event's type, and its call's label.
    async fn step(&mut self) -> Value {
        let entry = self.next().await;
        json!([entry["event"]["type"], entry["call"]["session"]])
    }
}

#[tokio::test]
async fn a_feed_shows_what_activity_would_and_resumes_after_a_restart() {
    let mut scene = Scene::start().await;
    let member = scene.person("member").await;
    member.agent.select("fixture.echo").await;
    labelled_call(&member.agent, "fixture.echo", "earlier").await;
    let mut feed = Feed::open(&member.api, "activity", None).await;
    labelled_call(&scene.agent, "fixture.echo", "hidden").await;
    labelled_call(&member.agent, "fixture.echo", "own").await;
    let started = feed.next().await;
    assert_eq!([&started["event"]["type"], &started["call"]["session"]], ["call.started", "own"]);

    scene.gateway.restart().await;
    labelled_call(&member.agent, "fixture.invented", "later").await;
    let mut feed = Feed::open(&member.api, "activity", Some(&started["sequence"])).await;
    assert_eq!(feed.step().await, json!(["call.finished", "own"]));
    assert_eq!(feed.step().await, json!(["call.denied", "later"]));
    let mut filtered =
        Feed::open(&scene.admin, "activity?status=denied&since=1900-01-01T00:00:00Z", None).await;
    assert_eq!(filtered.step().await, json!(["call.denied", "later"]));

    for (id, cause) in [("soon", "Last-Event-ID"), ("999", "past the end")] {
        let request = member.api.request(Method::GET, "/events/activity").header("last-event-id", id);
        Reply::to(request).await.assert_problem(400, "unknown_event", cause);
    }
}

#[tokio::test]
async fn an_open_feed_follows_its_holders_rights() {
    let scene = Scene::start().await;
    let auditor = scene.person("auditor").await;
    let path = format!("/members/{}", auditor.id);
    let mut control = Feed::open(&auditor.api, "control", None).await;
    let mut calls = Feed::open(&auditor.api, "activity", None).await;
    let mut sessions = Feed::open(&auditor.api, "sessions", Some(&json!(0))).await;
    assert_eq!(sessions.next().await["event"]["type"], "context.opened");
    scene
        .gateway
        .streams()
        .await
        .publish("toolgate.control.member.added", Default::default(), b"{}".into())
        .await;
    scene.project("team", &[]).await;
    assert_eq!(control.next().await["event"]["type"], "project.created");
    labelled_call(&scene.agent, "fixture.invented", "seen").await;
    assert_eq!(calls.step().await, json!(["call.denied", "seen"]));

    scene.admin.patch(&path, json!({"role": "member"})).await.ok();
    assert_eq!(control.next().await["status"], 403);
    labelled_call(&scene.agent, "fixture.invented", "hidden").await;
    labelled_call(&auditor.agent, "fixture.invented", "own").await;
    assert_eq!(calls.step().await, json!(["call.denied", "own"]));
    scene.admin.delete(&path).await.ok();
    assert_eq!(calls.next().await["status"], 401);
    assert!(calls.0.next().await.is_none());
}

#[tokio::test]
async fn a_reader_that_has_stopped_holds_up_neither_calls_nor_a_shutdown() {
    // More than the buffers of both sockets hold.
    let tools = (0..80).map(|number| described(&format!("t{number}"), &"x".repeat(100_000)));
    let mut scene = Scene::start().await;
    scene.relist(tools.chain([described("echo", "")])).await;
    let address = scene.gateway.url.trim_start_matches("http://");
    let headers =
        format!("Host: {address}\r\nAuthorization: Bearer {}\r\nLast-Event-ID: 0", scene.admin.token);
    let mut readers = Vec::new();
    for path in ["events/control", "audit/export"] {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let mut stalled = socket.connect(address.parse().unwrap()).await.unwrap();
        stalled
            .write_all(format!("GET /api/v1/{path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        within_deadline("the reply to begin", stalled.read_exact(&mut vec![0; 50_000])).await.unwrap();
        readers.push(stalled);
    }

    scene.succeed(&scene.agent, "fixture.echo").await;
    scene.gateway.stop().await;
}

#[tokio::test]
async fn a_member_may_open_only_so_many_feeds() {
    let scene = Scene::start().await;
    let mut feeds = Vec::new();
    for _ in 0..16 {
        feeds.push(Feed::open(&scene.admin, "activity", None).await);
    }
    let another = async || scene.admin.get("/events/activity?until=2020-01-01T00:00:00Z").await;
    another().await.assert_problem(429, "too_many_feeds", "16");
    feeds.pop();
    until("a closed feed to make room", async || another().await.status == 200).await;
}

#[tokio::test]
async fn the_cli_follows_calls_across_a_restart() {
    let mut scene = Scene::start().await;
    let mut follow = scene.gateway.command(&["activity", "--follow", "--since", "1h", "--status", "denied"]);
    let mut follow = follow.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        let reply = scene.agent.execute("fixture.invented", json!({})).await;
        let line = within_deadline("a line", lines.next_line()).await.unwrap().unwrap();
        assert!(
            line.contains("denied  unknown_action  -  admin") && line.contains(reply.header("x-request-id"))
        );
        scene.gateway.restart().await;
    }
}
