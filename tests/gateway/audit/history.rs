//! Questions about the past, and what erasing a member leaves of it.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::verify;
use crate::support::{
    checks::{column, described},
    scene::Scene,
};

async fn history(scene: &Scene, query: &str) -> Vec<Value> {
    serde_json::from_value(scene.admin.get(&format!("/audit/history?{query}")).await.ok()["items"].take())
        .unwrap()
}

#[tokio::test]
async fn a_history_says_who_changed_what_from_what_to_what() {
    let scene = Scene::start().await;
    let (member, admin) = (scene.person("member").await, scene.person("admin").await);
    scene.project("ops", &[&member]).await;
    scene.change_server(json!({"description": "first", "projects": ["ops"]})).await;
    admin.api.patch("/servers/fixture", json!({"description": "second", "allow": ["echo"]})).await.ok();
    scene.admin.delete("/projects/ops").await.ok();

    let server = history(&scene, "server=fixture").await;
    let events = ["project.deleted", "server.updated", "server.updated", "catalog.listed", "server.added"];
    assert_eq!(column(&server, "event"), events);
    assert_eq!(server[0]["changes"], json!([{"field": "projects", "from": ["ops"], "to": []}]));
    assert_eq!(server[1]["actor"]["member"], admin.id);
    let changes = json!([
        {"field": "allow", "from": "all", "to": ["echo"]},
        {"field": "description", "from": {"erased": true}, "to": "second"},
        {"field": "tools.slow.status", "from": "allowed", "to": "not_allowed"},
    ]);
    assert_eq!(server[1]["changes"], changes);
    assert!(!json!(server).to_string().contains(&scene.upstream.url()));
    let next = scene.admin.get("/audit/history?server=fixture&limit=2").await.ok()["next"].take();
    assert_eq!(history(&scene, &format!("server=fixture&before={next}")).await, server[2..]);

    let events = ["project.deleted", "project.joined", "token.issued", "token.issued", "member.added"];
    assert_eq!(column(&history(&scene, &format!("member={}", member.id)).await, "event"), events);
    let project = history(&scene, "project=ops").await;
    assert_eq!(project[1]["changes"], json!([{"field": "members", "from": [], "to": [member.id]}]));
    assert!(scene.gateway.cli(&["audit", "history", "--server", "fixture"]).await.contains("(erased)"));
    scene.admin.get("/audit/history?server=never").await.assert_problem(404, "not_found", "never was");
    scene.admin.get("/audit/history").await.assert_problem(400, "invalid_request", "give one of");
}

#[tokio::test]
async fn a_past_call_shows_the_definition_that_its_agent_saw() {
    let scene = Scene::of([described("echo", "as it was")]).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    scene.project("ops", &[&member]).await;
    scene.change_server(json!({"projects": ["ops"]})).await;
    member.agent.select("fixture.echo").await;
    let call = member.agent.execute("fixture.echo", json!({})).await;
    scene.relist([described("echo", "as it became")]).await;
    scene.admin.delete("/servers/fixture").await.ok();

    let id = call.header("x-request-id");
    for api in [&member.api, &auditor.api] {
        assert_eq!(
            api.get(&format!("/audit/calls/{id}")).await.ok()["definition"]["description"],
            "as it was"
        );
    }
    assert!(scene.gateway.cli(&["audit", "call", id]).await.contains("as it was"));
}

#[tokio::test]
async fn access_says_why_and_members_may_ask_only_about_themselves() {
    let scene = Scene::start().await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    scene.project("ops", &[&member]).await;
    let before = scene.revision().await.to_string();
    scene.change_server(json!({"projects": ["ops"], "allow": ["echo"]})).await;

    let own = member.api.get("/access").await.ok()["items"].take();
    assert_eq!(
        column(own.as_array().unwrap(), "reason"),
        ["fixture is open to project ops and allows this tool"]
    );
    let past = format!("/access?action=fixture.slow&at={before}");
    assert_eq!(
        column(member.api.get(&past).await.ok()["items"].as_array().unwrap(), "member"),
        [&*member.id]
    );
    assert_eq!(auditor.api.get(&past).await.ok()["items"].as_array().unwrap().len(), 3);
    member.api.get(&format!("/access?member={}", auditor.id)).await.assert_problem(
        404,
        "not_found",
        "member",
    );

    let pair = format!("/access?action=fixture.slow&member={}", member.id);
    assert_eq!(auditor.api.get(&pair).await.ok()["denied"], "action_not_allowed");
    assert_eq!(member.api.get(&pair).await.ok().get("denied"), None);
    for (query, cause) in
        [("at=9999", "to come"), ("at=tuesday", "a revision"), ("action=echo", "server.tool")]
    {
        auditor.api.get(&format!("/access?{query}")).await.assert_problem(400, "invalid_request", cause);
    }
    let asked = ["access", "--member", "auditor", "--action", "fixture.echo", "--at", &before];
    assert!(scene.gateway.cli(&asked).await.contains("open to the organization"));
    assert!(scene.gateway.cli(&asked[..5]).await.contains("No access: no_project_access."));
}

fn is_on_disk(path: &Path, bytes: &[u8]) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| is_on_disk(&entry.unwrap().path(), bytes)),
        Err(_) => fs::read(path).is_ok_and(|file| file.windows(bytes.len()).any(|window| window == bytes)),
    }
}

#[tokio::test]
async fn an_erased_member_is_gone_from_the_disk_and_the_log_still_verifies() {
    let mut scene = Scene::start().await;
    let streams = scene.gateway.streams().await;
    let earlier = streams.stored("TOOLGATE_VAULT").await.len();
    let member = scene.person("member").await;
    scene.succeed(&member.agent, "fixture.echo").await;
    let entries = streams.stored("TOOLGATE_VAULT").await.split_off(earlier);
    let folder = scene.gateway.data_dir();
    let on_disk = || entries.iter().map(|entry| is_on_disk(&folder, &entry.payload)).collect::<Vec<_>>();
    assert_eq!(on_disk(), [true; 3], "a profile and two tokens' names");
    let (revision, head) = (scene.revision().await, verify(&scene.gateway, &[]).await["head"].take());

    scene.admin.delete(&format!("/members/{}", member.id)).await.ok();

    assert_eq!(on_disk(), [false; 3]);
    scene.gateway.restart().await;
    assert_eq!(on_disk(), [false; 3]);
    let report = verify(&scene.gateway, &["--head", head.as_str().unwrap()]).await;
    assert_eq!((&report["intact"], &report["replayed"]), (&json!(true), &json!(1)));
    let added = history(&scene, &format!("member={}", member.id)).await.pop().unwrap();
    let profile = json!({"field": "profile", "from": null, "to": {"erased": true}});
    assert!(added["changes"].as_array().unwrap().contains(&profile), "{added}");
    let access = scene.admin.get(&format!("/access?member={}&at={revision}", member.id)).await.ok();
    assert_eq!(access["items"][0]["action"], "fixture.echo");
}

#[tokio::test]
async fn a_history_shows_the_rules_that_were_set_changed_and_removed() {
    let scene = Scene::start().await;
    let member = scene.person("member").await;
    let limit = |calls| json!({"calls": calls, "seconds": 60, "per": "member"});
    for calls in [1, 2] {
        let rule = json!({"server": "fixture", "member": member.id, "rate_limit": limit(calls)});
        scene.set_rule("pace", rule).await.ok();
    }
    scene.admin.delete("/rules/pace").await.ok();
    for subject in ["server=fixture".into(), format!("member={}", member.id)] {
        let entries = history(&scene, &subject).await;
        assert_eq!(column(&entries[..3], "event"), ["rule.removed", "rule.set", "rule.set"]);
        let change = json!({"field": "rules.pace.rate_limit", "from": limit(1), "to": limit(2)});
        assert_eq!(entries[1]["changes"], json!([change]));
    }
}

#[tokio::test]
async fn a_history_finds_its_entries_among_many_of_others() {
    let scene = Scene::start().await;
    let member = scene.person("member").await;
    scene.project("alpha", &[&member]).await;
    let others = async |round| {
        for number in 0..150 {
            scene.admin.post("/projects", json!({"name": format!("other-{round}-{number}")})).await.ok();
        }
    };
    let query = format!("member={}", member.id);
    let early = history(&scene, &query).await;
    others(1).await;
    // This changes the member without naming them.
    scene.admin.delete("/projects/alpha").await.ok();
    others(2).await;
    let later = history(&scene, &query).await;
    assert_eq!((&later[0]["changes"][0]["field"], &later[1..]), (&json!("projects"), &early[..]));

    scene.admin.issue(json!({"kind": "mcp", "member": member.id})).await;
    others(3).await;
    assert_eq!(history(&scene, &query).await[1..], later);
}
