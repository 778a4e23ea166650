//! Bad requests get an error that names the cause, and change nothing.

use reqwest::Method;
use serde_json::json;

use crate::support::{api::Reply, scene::Scene, upstream::Tool};

#[tokio::test]
async fn a_bad_field_is_named() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let (admin, url, before) = (&scene.admin, scene.upstream.url(), scene.revision().await);
    let server = |field: &str, value| {
        let mut server = json!({"name": "new", "url": url, "projects": "all"});
        server[field] = value;
        server
    };
    for (path, body, cause) in [
        ("/projects", json!({"name": "new", "colour": "red"}), "colour"),
        ("/projects", json!({"name": "Upper"}), "a project name is"),
        ("/projects", json!({"name": "x".repeat(49)}), "48"),
        ("/projects", json!(["new"]), "JSON object"),
        ("/members", json!({"name": " "}), "name"),
        ("/members", json!({"name": "two\nlines"}), "one line"),
        ("/members", json!({"name": "new", "email": "nowhere"}), "email"),
        ("/members", json!({"name": "new", "role": "owner"}), "role"),
        ("/members", json!({"name": "new", "permissions": ["root"]}), "permissions"),
        ("/tokens", json!({"name": "new"}), "kind"),
        (
            "/tokens",
            json!({"kind": "mcp", "name": "new", "expires_at": "2020-01-01T00:00:00Z"}),
            "has passed",
        ),
        ("/tokens", json!({"kind": "mcp", "name": "new", "project": "absent"}), "absent"),
        ("/servers", json!({"name": "new", "url": url}), "projects"),
        ("/servers", server("name", json!("a.b")), "a server name is"),
        ("/servers", server("url", json!("not a URL")), "url"),
        ("/servers", server("url", json!(url.replace("//", "//user:secret@"))), "password"),
        ("/servers", server("projects", json!(["absent"])), "absent"),
        ("/servers", server("allow", json!("echo")), "allow"),
        ("/servers", server("transport", json!("pigeon")), "transport"),
        ("/servers", server("description", json!("x".repeat(2001))), "2000"),
        ("/servers", server("auth", json!({"type": "none", "token": "secret"})), "token"),
        ("/servers", server("auth", json!({"type": "shared"})), "needs a token"),
        ("/servers", server("auth", json!({"type": "shared", "token": "a\r\nb: c"})), "line break"),
        ("/servers", server("auth", json!({"type": "shared", "headers": {"Host": "x"}})), "host"),
    ] {
        admin.post(path, body).await.assert_problem(400, "invalid_request", cause);
    }
    admin.post("/servers", server("name", json!("fixture"))).await.assert_problem(
        409,
        "already_exists",
        "fixture",
    );
    admin.patch("/servers/fixture", json!({"alow": []})).await.assert_problem(400, "invalid_request", "alow");
    admin.patch("/settings", json!({"retention_days": 0})).await.assert_problem(
        400,
        "invalid_request",
        "retention_days",
    );
    for query in
        ["colour=red", "limit=0", "limit=1001", "status=fine", "since=today", "cursor=x", "action=echo"]
    {
        let field = query.split('=').next().unwrap();
        admin.get(&format!("/activity?{query}")).await.assert_problem(400, "invalid_request", field);
    }
    assert_eq!(scene.revision().await, before);
}

#[tokio::test]
async fn a_bad_request_is_refused_whole() {
    let scene = Scene::of([]).await;
    let (admin, before) = (&scene.admin, scene.revision().await);
    let create = || admin.request(Method::POST, "/projects");
    for (body, cause) in
        [(&b"{"[..], "EOF"), (b"", "EOF"), (b"\xff", "utf-8"), (br#"{"name":"a","name":"b"}"#, "twice")]
    {
        Reply::to(create().body(body)).await.assert_problem(400, "malformed_json", cause);
    }
    for (header, value, code) in
        [("Origin", "https://other.example", "foreign_origin"), ("Host", "other.example", "foreign_host")]
    {
        let request = create().header(header, value).json(&json!({"name": "new"}));
        Reply::to(request).await.assert_problem(403, code, header);
    }
    admin.get("/absent").await.assert_problem(404, "not_found", "route");
    admin.delete("/members/not-an-id").await.assert_problem(404, "not_found", "id");
    admin.put("/projects").await.assert_problem(405, "method_not_allowed", "method");
    assert_eq!(scene.revision().await, before);
}

#[tokio::test]
async fn plain_http_is_refused_without_the_switch_even_for_a_stored_server() {
    let mut scene = Scene::of([Tool::new("echo")]).await;
    scene.agent.select("fixture.echo").await;
    scene.gateway.stop().await;
    scene.gateway.variables.retain(|(name, _)| name != "ALLOW_INSECURE_MCP");
    let seen = scene.upstream.requests().len();
    scene.gateway.launch().await;

    let (url, cause) = (scene.upstream.url(), "ALLOW_INSECURE_MCP");
    let added = scene.admin.post("/servers", json!({"name": "new", "url": url, "projects": "all"})).await;
    added.assert_problem(400, "invalid_request", cause);
    let moved = scene.admin.patch("/servers/fixture", json!({"url": format!("{url}/other")})).await;
    moved.assert_problem(400, "invalid_request", cause);
    scene.agent.execute("fixture.echo", json!({})).await.assert_refusal("not_sent", cause);
    assert_eq!(scene.server().await["status"], "failing");
    assert_eq!(scene.upstream.requests().len(), seen);
}
