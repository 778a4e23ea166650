//! What a consumer finds in the streams, and what someone who can publish to them cannot do.

use async_nats::HeaderMap;
use reqwest::Method;
use serde_json::json;
use toolgate_events::{
    ActivityEvent, ControlEvent, Event, Payload, RequestId, SessionEvent, Stream, activity::CallStarted,
    control::RetentionSet, sessions::ContextClosed,
};

use crate::support::{
    agent::Agent,
    api::Reply,
    gateway::TestGateway,
    nats::{Streams, stolen},
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

async fn assert_subjects<P: Payload>(streams: &Streams, prefix: &str, kinds: &str) {
    let subjects: Vec<_> =
        streams.events::<P>().await.iter().map(|recorded| recorded.event.subject()).collect();
    assert_eq!(subjects, kinds.split_whitespace().map(|kind| format!("{prefix}.{kind}")).collect::<Vec<_>>());
}

async fn close_session(agent: &Agent) {
    assert_eq!(Reply::to(agent.request(Method::DELETE)).await.status, 204);
}

#[tokio::test]
async fn every_change_selection_and_call_has_its_subject() {
    let upstream = FixtureUpstream::start([Tool::new("echo")]).await;
    let gateway = TestGateway::start().await;
    let admin = gateway.admin();
    admin.post("/projects", json!({"name": "ops"})).await.ok();
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let membership = format!("/projects/ops/members/{member}");
    admin.put(&membership).await.ok();
    gateway.add_server("fixture", &upstream).await;
    let token = admin.issue(json!({"kind": "mcp", "member": member})).await;
    let agent = Agent::connect(&gateway.url, &token.secret).await;
    agent.execute("fixture.echo", json!({})).await;
    agent.select("fixture.echo").await;
    let call = agent.execute("fixture.echo", json!({})).await;
    close_session(&agent).await;
    admin.patch("/servers/fixture", json!({"allow": ["echo"]})).await.ok();
    upstream.configure(|settings| settings.tools = vec![Tool::defined(json!({"name": "echo"}))]);
    let held = admin.post("/servers/fixture/refresh", json!({})).await.ok();
    admin.post("/servers/fixture/accept", json!({"tools": {"echo": held["tools"][0]["digest"]}})).await.ok();
    admin.patch(&format!("/members/{member}"), json!({"role": "auditor"})).await.ok();
    admin.patch("/settings", json!({"retention_days": 30})).await.ok();
    let (of_token, of_member) = (format!("/tokens/{}", token.id), format!("/members/{member}"));
    for path in [&membership, &of_token, &of_member, "/servers/fixture", "/projects/ops"] {
        admin.delete(path).await.ok();
    }
    admin.activity("").await;

    let streams = gateway.streams().await;
    let changes = "member.added token.issued project.created member.added project.joined \
        server.added definitions.stored catalog.listed token.issued \
        server.updated definitions.stored catalog.listed definitions.accepted member.updated retention.set \
        project.left token.revoked member.removed server.removed project.deleted";
    assert_subjects::<ControlEvent>(&streams, "toolgate.control", changes).await;
    assert_subjects::<SessionEvent>(
        &streams,
        "toolgate.sessions",
        "context.opened actions.selected context.closed",
    )
    .await;
    assert_subjects::<ActivityEvent>(&streams, "toolgate.activity", "call.denied call.started call.finished")
        .await;
    let started = streams.events().await.remove(1).event;
    let ActivityEvent::CallStarted(data) = started.data else { panic!("{started:?}") };
    assert_eq!(data.request_id.to_string(), call.header("x-request-id"));
    assert_eq!(started.actor.unwrap().member.to_string(), member);
}

#[tokio::test]
async fn a_session_that_is_in_use_is_renewed_in_the_log() {
    let mut scene = Scene::start().await;
    scene.gateway.flags = vec!["--context-lifetime".into(), "100h".into()];
    scene.gateway.restart().await;

    assert_eq!([scene.echo().await, scene.echo().await], ["ok", "ok"]);

    let kinds = "context.opened actions.selected actions.selected context.renewed";
    assert_subjects::<SessionEvent>(&scene.gateway.streams().await, "toolgate.sessions", kinds).await;
}

/// Publishes the event and some rubbish, each bare and under an authentic message's headers.
async fn forge<P: Payload>(streams: &Streams, event: Event<P>) {
    let authentic = streams.messages(P::STREAM).await.remove(0);
    for headers in [HeaderMap::new(), stolen(&authentic.headers)] {
        for payload in [event.encode(), b"\xff{".to_vec()] {
            streams.publish(&event.subject(), headers.clone(), payload).await;
        }
    }
}

#[tokio::test]
async fn forged_and_copied_messages_change_nothing_and_stop_nothing() {
    let mut scene = Scene::start().await;
    let (admin, streams) = (scene.gateway.admin(), scene.gateway.streams().await);
    scene.echo().await;
    let closed = Agent::connect(&scene.gateway.url, &scene.agent.token).await;
    close_session(&closed).await;
    let revoked = admin.issue(json!({"kind": "api"})).await;
    admin.delete(&format!("/tokens/{}", revoked.id)).await.ok();
    let mut calls = admin.activity("").await.len();
    let started = streams.events().await.remove(0).event;
    let ActivityEvent::CallStarted(call) = started.data else { panic!("{started:?}") };

    for stream in Stream::ALL {
        // All but the last, so that the copies would undo the revocation and the closing.
        for message in streams.messages(stream).await.split_last().unwrap().1 {
            streams.publish(&message.subject, stolen(&message.headers), message.payload.to_vec()).await;
        }
    }
    let (actor, context) = (started.actor, scene.agent.session.parse().unwrap());
    forge::<ControlEvent>(&streams, Event::new(actor, RetentionSet { days: 1 })).await;
    forge::<SessionEvent>(&streams, Event::new(actor, ContextClosed { context })).await;
    forge::<ActivityEvent>(
        &streams,
        Event::new(actor, CallStarted { request_id: RequestId::generate(), ..call }),
    )
    .await;
    until("the forgery to be reported", async || scene.gateway.log().contains(Stream::Control.name())).await;

    for project in ["before-restart", "after-restart"] {
        admin.post("/projects", json!({"name": project})).await.ok();
        assert_eq!(admin.get("/settings").await.ok()["retention_days"], 90);
        assert_eq!(scene.gateway.api(&revoked.secret).get("/me").await.status, 401);
        assert_eq!(closed.helper("connections", json!({})).await.status, 404, "{project}");
        assert_eq!(scene.echo().await, "ok");
        calls += 1;
        assert_eq!(scene.outcomes("").await, json!(vec![json!(["ok", null]); calls]));
        scene.gateway.restart().await;
    }
}
