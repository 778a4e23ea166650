//! Who may call what, judged anew at each call.

use reqwest::Method;
use serde_json::json;

use crate::support::{agent::Agent, api::Reply, checks::column, scene::Scene, upstream::Tool};

#[tokio::test]
async fn a_server_allows_nothing_then_chosen_tools_then_future_ones_too() {
    let scene = Scene::of([Tool::new("read"), Tool::new("write")]).await;
    let agent = &scene.agent;
    let added = scene
        .admin
        .post("/servers", json!({"name": "new", "url": scene.upstream.url(), "projects": "all"}))
        .await;
    assert_eq!(added.ok()["allow"], json!([]));
    assert!(agent.search(json!({"query": "read", "server": "new"})).await.is_empty());
    assert_eq!(scene.attempt(agent, "new.read").await, "search_required denied action_not_allowed");

    scene.admin.patch("/servers/new", json!({"allow": ["read"]})).await.ok();
    scene.succeed(agent, "new.read").await;
    assert!(agent.search(json!({"name": "new.write"})).await.is_empty());
    let (forbidden, absent) =
        (agent.execute("new.write", json!({})).await, agent.execute("new.absent", json!({})).await);
    assert_eq!(forbidden.text, absent.text);
    assert_eq!(scene.outcome(&absent).await, "search_required denied unknown_action");

    scene.relist([Tool::new("read"), Tool::new("later")]).await;
    scene.admin.post("/servers/new/refresh", json!({})).await.ok();
    assert_eq!(column(&agent.search(json!({"query": "later"})).await, "name"), ["fixture.later"]);
    scene.succeed(agent, "fixture.later").await;
}

#[tokio::test]
async fn projects_decide_which_servers_a_token_reaches() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let member = scene.person("member").await;
    for project in ["alpha", "beta"] {
        scene.project(project, &[&member]).await;
    }
    for (name, projects) in [("both", json!(["beta", "alpha"])), ("first", json!(["alpha"]))] {
        let server = json!({"name": name, "url": scene.upstream.url(), "projects": projects, "allow": "all"});
        scene.admin.post("/servers", server).await.ok();
    }
    let narrow = member.api.issue(json!({"kind": "mcp", "project": "beta"})).await.secret;
    let narrow = Agent::connect(&scene.gateway.url, &narrow).await;
    for (agent, reached) in [
        (&scene.agent, &[("fixture", None)][..]),
        (&member.agent, &[("both", Some("alpha")), ("first", Some("alpha")), ("fixture", None)]),
        (&narrow, &[("both", Some("beta")), ("fixture", Some("beta"))]),
    ] {
        let connections = agent.helper("connections", json!({})).await.text_block();
        let servers: Vec<_> = reached.iter().map(|(server, _)| *server).collect();
        assert_eq!(column(connections["servers"].as_array().unwrap(), "name"), servers);
        assert_eq!(agent.search(json!({"query": "echo"})).await.len(), servers.len());
        for (server, project) in reached {
            scene.succeed(agent, &format!("{server}.echo")).await;
            assert_eq!(scene.ended("").await["project"], json!(project), "{server}");
        }
    }
    assert_eq!(scene.attempt(&narrow, "first.echo").await, "search_required denied no_project_access");
}

#[tokio::test]
async fn every_kind_of_revocation_stops_the_very_next_call_and_is_recorded() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let revocations = [
        (Method::DELETE, "/tokens/TOKEN", json!({}), "token_revoked"),
        (Method::DELETE, "/members/MEMBER", json!({}), "token_revoked"),
        (Method::PATCH, "/members/MEMBER", json!({"disabled": true}), "member_disabled"),
        (Method::PATCH, "/members/MEMBER", json!({"permissions": []}), "permission_missing"),
        (Method::DELETE, "/projects/PROJECT/members/MEMBER", json!({}), "no_project_access"),
        (Method::DELETE, "/projects/PROJECT", json!({}), "no_project_access"),
        (Method::PATCH, "/servers/fixture", json!({"projects": []}), "no_project_access"),
        (Method::PATCH, "/servers/fixture", json!({"allow": []}), "action_not_allowed"),
        (Method::DELETE, "/servers/fixture", json!({}), "unknown_action"),
    ];
    for (round, (method, path, body, reason)) in revocations.into_iter().enumerate() {
        let (member, project) = (scene.person("member").await, format!("project-{round}"));
        scene.project(&project, &[&member]).await;
        scene.change_server(json!({"projects": [project], "allow": "all"})).await;
        let token = member.api.issue(json!({"kind": "mcp"})).await;
        let agent = Agent::connect(&scene.gateway.url, &token.secret).await;
        scene.succeed(&agent, "fixture.echo").await;

        let path =
            path.replace("TOKEN", &token.id).replace("MEMBER", &member.id).replace("PROJECT", &project);
        Reply::to(scene.admin.request(method, &path).json(&body)).await.ok();
        let reply = agent.execute("fixture.echo", json!({})).await;

        if reply.status != 401 {
            assert_eq!(reply.verdict(), "search_required", "{path}");
            assert!(agent.search(json!({"query": "echo"})).await.is_empty(), "{path}");
        }
        assert_eq!(
            scene.ended(&format!("status=denied&member={}", member.id)).await["reason"],
            reason,
            "{path}"
        );
        assert_eq!(scene.upstream.calls().len(), round + 1, "{path}");
    }
}

#[tokio::test]
async fn access_that_is_given_back_needs_a_new_search_and_access_that_goes_on_does_not() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let member = scene.person("member").await;
    for project in ["alpha", "beta"] {
        scene.project(project, &[&member]).await;
    }
    scene.succeed(&member.agent, "fixture.echo").await;
    let attempt = async || scene.attempt(&member.agent, "fixture.echo").await;
    let joined = |project| format!("/projects/{project}/members/{}", member.id);
    for projects in [json!(["alpha", "beta"]), json!("all"), json!(["beta"])] {
        scene.change_server(json!({"projects": projects})).await;
        assert_eq!(attempt().await, "ok ok", "{projects}");
    }
    scene.admin.delete(&joined("alpha")).await.ok();
    assert_eq!(attempt().await, "ok ok");

    let server = "/servers/fixture".to_owned();
    for steps in [
        [(Method::DELETE, joined("beta"), json!({})), (Method::PUT, joined("beta"), json!({}))],
        [json!([]), json!(["beta"])]
            .map(|projects| (Method::PATCH, server.clone(), json!({"projects": projects}))),
        [json!([]), json!("all")]
            .map(|projects| (Method::PATCH, server.clone(), json!({"projects": projects}))),
    ] {
        for (method, path, body) in &steps {
            Reply::to(scene.admin.request(method.clone(), path).json(body)).await.ok();
        }
        assert_eq!(attempt().await, "search_required denied selection_changed", "{steps:?}");
        scene.succeed(&member.agent, "fixture.echo").await;
    }
}
