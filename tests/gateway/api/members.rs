//! Members: their permissions, what they are shown, and the last admin.

use serde_json::json;

use crate::support::{
    checks::{column, standings},
    scene::Scene,
    upstream::Tool,
};

#[tokio::test]
async fn the_last_admin_stays_even_when_two_admins_remove_each_other() {
    let scene = Scene::of([]).await;
    let first = format!("/members/{}", scene.admin.get("/me").await.ok()["id"].as_str().unwrap());
    let second = scene.person("admin").await;
    let second_path = format!("/members/{}", second.id);

    scene.admin.patch(&second_path, json!({"disabled": true})).await.ok();
    scene.admin.delete(&first).await.assert_problem(409, "last_admin", "last admin");
    for change in [json!({"role": "auditor"}), json!({"permissions": ["mcp:use"]}), json!({"disabled": true})]
    {
        scene.admin.patch(&first, change).await.assert_problem(409, "last_admin", "last admin");
    }

    let token = json!({"kind": "api", "name": "new", "member": second.id});
    scene.admin.post("/tokens", token.clone()).await.assert_problem(400, "invalid_request", "disabled");
    scene.admin.patch(&second_path, json!({"disabled": false})).await.ok();
    second.api.get("/me").await.assert_problem(401, "unauthorized", "revoked");
    let second = scene.gateway.api(&scene.admin.issue(token).await.secret);
    let (one, other) = tokio::join!(scene.admin.delete(&second_path), second.delete(&first));
    assert_ne!(one.status == 200, other.status == 200, "{one:?} {other:?}");
}

#[tokio::test]
async fn a_role_is_a_default_that_permissions_replace() {
    let scene = Scene::of([]).await;
    let added =
        scene.admin.post("/members", json!({"name": "member-1", "email": "member-1@example.com"})).await.ok();
    assert_eq!((&added["role"], &added["permissions"]), (&json!("member"), &json!(["mcp:use", "model:use"])));
    let path = format!("/members/{}", added["id"].as_str().unwrap());
    let change = json!({"role": "admin", "permissions": ["audit:read"], "email": null});
    let changed = scene.admin.patch(&path, change).await.ok();
    assert_eq!((&changed["permissions"], &changed["email"]), (&json!(["audit:read"]), &json!(null)));
    assert_eq!(scene.admin.get(&path).await.ok(), changed);

    let api =
        scene.gateway.api(&scene.admin.issue(json!({"kind": "api", "member": added["id"]})).await.secret);
    api.post("/projects", json!({"name": "new"})).await.assert_problem(403, "forbidden", "admin");
    api.post("/tokens", json!({"kind": "mcp", "name": "new"})).await.assert_problem(
        403,
        "forbidden",
        "mcp:use",
    );
}

#[tokio::test]
async fn each_role_is_shown_only_its_share_and_nobody_a_secret() {
    let scene = Scene::of([Tool::new("read"), Tool::new("write")]).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    scene.project("alpha", &[&member, &auditor]).await;
    scene.project("beta", &[]).await;
    let url = scene.upstream.url();
    let auth = json!({"type": "shared", "token": "secret"});
    let as_admin = scene
        .change_server(json!({"url": format!("{url}?key=secret"), "auth": auth, "allow": ["read"]}))
        .await;
    scene.admin.post("/servers", json!({"name": "hidden", "url": url, "projects": ["beta"]})).await.ok();

    assert_eq!((&as_admin["url"], &as_admin["auth"]), (&json!(url), &json!({"type": "shared"})));
    assert!(!as_admin.to_string().contains("secret"));
    assert_eq!(auditor.api.get("/servers/fixture").await.ok()["url"], url.trim_end_matches("/mcp"));
    let as_member = member.api.get("/servers/fixture").await.ok();
    assert_eq!((standings(&as_member), as_member.get("url")), (vec!["read allowed".into()], None));
    for (path, only) in [
        ("/servers", "fixture"),
        ("/servers/fixture/tools", "read"),
        ("/projects", "alpha"),
        ("/members", "member"),
    ] {
        assert_eq!(column(member.api.get(path).await.ok()["items"].as_array().unwrap(), "name"), [only]);
    }
    assert_eq!(member.api.get("/projects/alpha").await.ok()["members"], json!([member.id]));
}
