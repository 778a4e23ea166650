//! Idempotency keys.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::copy_entries;
use crate::{
    privacy::files_holding,
    support::{agent::Agent, api::Reply, scene::Scene},
};

async fn keyed(agent: &Agent, action: &str, key: &str) -> Reply {
    agent.helper("execute_tool", json!({"name": action, "idempotency_key": key})).await
}

#[tokio::test]
async fn a_key_is_sent_once_for_each_member_even_across_a_crash() {
    let mut scene = Scene::start().await;
    let (same_member, other) = (scene.gateway.agent().await, scene.person("member").await.agent);
    tokio::join!(same_member.select("fixture.echo"), other.select("fixture.echo"));
    let revision = scene.revision().await;
    let replies = join_all((0..10).map(|_| keyed(&scene.agent, "fixture.echo", "private-key"))).await;
    assert_eq!(scene.upstream.calls().len(), 1);
    let first = replies.iter().find(|reply| reply.verdict() == "ok").unwrap();
    assert_eq!(scene.outcome(first).await, "ok ok");
    let told = format!("{}, whose status is ok.", first.header("x-request-id"));
    keyed(&same_member, "fixture.echo", "private-key").await.assert_refusal("duplicate_call", &told);
    assert_eq!(keyed(&other, "fixture.echo", "private-key").await.verdict(), "ok");
    for _ in 0..2 {
        assert_eq!(keyed(&scene.agent, "fixture.echo", "").await.verdict(), "ok");
    }

    let agent = scene.agent.clone();
    let open = tokio::spawn(async move { keyed(&agent, "fixture.slow", "open").await });
    scene.upstream.wait_for("tools/call", 5).await;
    keyed(&scene.agent, "fixture.slow", "open").await.assert_refusal("duplicate_call", "is running");
    open.abort();
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
    scene.gateway.launch().await;
    scene.ended("action=fixture.slow&status=unknown").await;
    keyed(&scene.agent, "fixture.slow", "open").await.assert_refusal("duplicate_call", "is unknown");
    keyed(&scene.agent, "fixture.echo", "private-key").await.assert_refusal("duplicate_call", &told);
    assert_eq!((scene.upstream.calls().len(), scene.revision().await), (5, revision));
    assert_eq!(files_holding(&scene.gateway.data_dir(), "private-key"), [""; 0]);
}

#[tokio::test]
async fn a_call_that_was_not_sent_frees_its_key_and_a_copied_entry_does_not() {
    let scene = Scene::start().await;
    let call = async || keyed(&scene.agent, "fixture.echo", "key").await;
    scene.upstream.configure(|settings| settings.required_header = Some(("x-key", "missing".into())));
    assert_eq!([call().await.verdict(), call().await.verdict()], ["not_sent"; 2]);
    scene.upstream.configure(|settings| settings.required_header = None);
    scene.set_rule("ask", json!({"approval": {}})).await.ok();
    scene.approve(&scene.approval_in(&call().await)).await.ok();
    assert_eq!(call().await.verdict(), "ok");

    let streams = scene.gateway.streams().await;
    let freeing = streams.entries("TOOLGATE_KEYS").await.remove(1);
    copy_entries(&scene.gateway, "TOOLGATE_KEYS").await;
    streams.publish(&freeing.subject, Default::default(), freeing.payload.to_vec()).await;
    assert_eq!(scene.outcome(&call().await).await, "duplicate_call denied duplicate_call");
}
