//! Activity: its items, filters and pages, and who sees which calls.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    agent::execution,
    api::Reply,
    checks::column,
    scene::Scene,
    upstream::{Behaviour, Tool},
};

#[tokio::test]
async fn filters_and_pages_select_the_right_calls() {
    let scene = Scene::of([Tool::new("echo"), Tool::new("fail").does(Behaviour::tool_error("no"))]).await;
    let member = scene.person("member").await;
    scene.project("alpha", &[&member]).await;
    let other = json!({"name": "other", "url": scene.upstream.url(), "projects": ["alpha"], "allow": "all"});
    scene.admin.post("/servers", other).await.ok();
    let mut items = Vec::new();
    for (agent, action, session) in [
        (&scene.agent, "fixture.echo", "task-1"),
        (&scene.agent, "fixture.fail", "task-1"),
        (&member.agent, "other.echo", "task-2"),
        (&member.agent, "fixture.echo", "task-3"),
    ] {
        agent.select(action).await;
        let reply = Reply::to(
            agent.request(Method::POST).header("x-session-id", session).body(execution(action, "{}")),
        )
        .await;
        items.push(scene.ended(&format!("request_id={}", reply.header("x-request-id"))).await);
    }
    let fields = ["kind", "server", "action", "status", "member", "project", "session"]
        .map(|field| items[2][field].clone());
    assert_eq!(json!(fields), json!(["tool", "other", "other.echo", "ok", member.id, "alpha", "task-2"]));
    assert!(items[2]["duration_ms"].is_u64());

    let (ids, time) = (column(&items, "request_id"), items[2]["time"].as_str().unwrap());
    for (query, expected) in [
        ("kind=tool", &[3, 2, 1, 0][..]),
        ("server=other", &[2]),
        ("action=fixture.echo", &[3, 0]),
        (&format!("member={}", member.id), &[3, 2]),
        ("project=alpha", &[2]),
        ("status=error", &[1]),
        ("session=task-1", &[1, 0]),
        ("session=task-1&status=ok", &[0]),
        (&format!("since={time}"), &[3, 2]),
        (&format!("until={time}"), &[1, 0]),
    ] {
        let expected: Vec<_> = expected.iter().map(|&index| ids[index].clone()).collect();
        assert_eq!(column(&scene.admin.activity(query).await, "request_id"), expected, "{query}");
    }

    let first = scene.admin.get("/activity?limit=2").await.ok();
    scene.succeed(&scene.agent, "fixture.echo").await;
    let second =
        scene.admin.get(&format!("/activity?limit=2&cursor={}", first["next"].as_str().unwrap())).await.ok();
    assert_eq!(first["items"], json!([items[3], items[2]]));
    assert_eq!(second, json!({"items": [items[1], items[0]], "next": null}));

    // The last call named no session, though earlier ones of its conversation did.
    assert_eq!(scene.ended("").await.get("session"), Some(&json!(null)));
    let mut sessions = column(scene.admin.get("/sessions").await.ok()["items"].as_array().unwrap(), "id");
    sessions.sort();
    assert_eq!(sessions, ["task-1", "task-2", "task-3"]);
}

#[tokio::test]
async fn a_reader_sees_their_own_calls_or_those_of_their_projects() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    scene.project("alpha", &[&member, &auditor]).await;
    scene.project("beta", &[&member]).await;
    scene.succeed(&scene.agent, "fixture.echo").await;
    for project in ["alpha", "beta"] {
        scene.change_server(json!({"projects": [project]})).await;
        scene.succeed(&member.agent, "fixture.echo").await;
    }
    for (api, projects) in [
        (&scene.admin, &["beta", "alpha", "-"][..]),
        (&auditor.api, &["alpha", "-"]),
        (&member.api, &["beta", "alpha"]),
    ] {
        assert_eq!(column(&api.activity("").await, "project"), projects);
    }
    assert!(auditor.api.activity("project=beta").await.is_empty());
    scene
        .admin
        .patch(&format!("/members/{}", auditor.id), json!({"permissions": ["activity:all"]}))
        .await
        .ok();
    assert!(auditor.api.activity("").await.is_empty());
}

#[tokio::test]
async fn a_members_own_refusals_do_not_tell_whether_a_name_exists() {
    let scene = Scene::of([Tool::new("echo"), Tool::new("wipe")]).await;
    scene.change_server(json!({"allow": ["echo"]})).await;
    let closed = json!({"name": "closed", "url": scene.upstream.url(), "projects": [], "allow": "all"});
    scene.admin.post("/servers", closed).await.ok();
    let member = scene.person("member").await;
    for guess in ["fixture.wipe", "fixture.absent", "closed.wipe", "absent.wipe"] {
        scene.attempt(&member.agent, guess).await;
    }
    let malformed = member.agent.helper("execute_tool", json!({"name": "closed.wipe", "arguments": 1})).await;
    scene.outcome(&malformed).await;
    assert_eq!(scene.admin.activity("action=fixture.wipe").await[0]["reason"], "action_not_allowed");
    assert!(scene.admin.get("/usage?by=action").await.text.contains("closed.wipe"));

    assert_eq!(column(&member.api.activity("").await, "reason")[1..], ["unknown_action"; 4]);
    let feed = format!("/events/activity?since=2000-01-01T00:00:00Z&until={:?}", toolgate_events::now());
    for path in ["/activity", "/activity.csv", "/usage?by=action", "/usage?by=server", &feed] {
        let text = member.api.get(path).await.text;
        assert!(text.contains("denied"), "{path}: {text}");
        for secret in ["wipe", "closed", "fixture", "not_allowed", "no_project"] {
            assert!(!text.contains(secret), "{path}: {text}");
        }
    }
    for filter in ["action=fixture.wipe", "server=closed"] {
        assert!(member.api.activity(filter).await.is_empty(), "{filter}");
        assert_eq!(member.api.get(&format!("/usage?{filter}")).await.ok()["items"], json!([]), "{filter}");
    }
    scene.attempt(&member.agent, "fixture.echo").await;
    assert_eq!(member.api.activity("action=fixture.echo").await[0]["reason"], "not_selected");
}

#[tokio::test]
async fn a_revoked_tokens_refusal_stays_within_its_members_project() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let member = scene.person("member").await;
    scene.project("alpha", &[&member]).await;
    scene.change_server(json!({"projects": ["alpha"]})).await;
    scene.admin.patch(&format!("/members/{}", member.id), json!({"disabled": true})).await.ok();
    assert_eq!(member.agent.execute("fixture.echo", json!({})).await.status, 401);
    let refusal = scene.ended("").await;
    assert_eq!([&refusal["action"], &refusal["project"]], ["fixture.echo", "alpha"]);
}
