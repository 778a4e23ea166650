//! Every route against every role, and the OpenAPI document that lists the routes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    api::{HTTP, Reply},
    gateway::TestGateway,
    scene::Scene,
    upstream::Tool,
};

/// The status for a member, an auditor and an admin. What a path names is not the member's own.
const GRID: &[(&str, [u16; 3])] = &[
    ("GET /me", [200, 200, 200]),
    ("GET /activity", [200, 200, 200]),
    ("GET /access", [200, 200, 200]),
    ("GET /audit/key", [403, 200, 200]),
    ("GET /audit/export", [403, 200, 200]),
    ("GET /audit/history", [403, 200, 200]),
    ("GET /audit/calls/{id}", [404, 200, 200]),
    ("POST /audit/replay", [403, 403, 200]),
    ("GET /activity.csv", [200, 200, 200]),
    ("GET /usage", [200, 200, 200]),
    ("GET /events/schema", [200, 200, 200]),
    ("GET /events/activity", [200, 200, 200]),
    ("GET /events/control", [403, 200, 200]),
    ("GET /events/sessions", [403, 200, 200]),
    ("GET /sessions", [200, 200, 200]),
    ("GET /sessions/{id}", [404, 404, 404]),
    ("GET /settings", [200, 200, 200]),
    ("PATCH /settings", [403, 403, 200]),
    ("GET /projects", [200, 200, 200]),
    ("POST /projects", [403, 403, 201]),
    ("GET /projects/{name}", [404, 200, 200]),
    ("PUT /projects/{name}/members/{id}", [403, 403, 200]),
    ("DELETE /projects/{name}/members/{id}", [403, 403, 200]),
    ("PUT /rules/{name}", [403, 403, 200]),
    ("GET /rules", [200, 200, 200]),
    ("GET /rules/{name}", [404, 200, 200]),
    ("DELETE /rules/{name}", [403, 403, 200]),
    ("GET /approvals", [200, 200, 200]),
    // There is none here. Who may see and decide a real one is tested with the approvals.
    ("GET /approvals/{id}", [404, 404, 404]),
    ("POST /approvals/{id}/approve", [404, 404, 404]),
    ("POST /approvals/{id}/reject", [404, 404, 404]),
    ("GET /servers", [200, 200, 200]),
    ("POST /servers", [403, 403, 201]),
    ("GET /servers/{name}", [404, 200, 200]),
    ("GET /servers/{name}/tools", [404, 200, 200]),
    ("GET /servers/{name}/invocations", [404, 409, 409]),
    ("PUT /servers/{name}", [403, 403, 200]),
    ("PATCH /servers/{name}", [403, 403, 200]),
    ("POST /servers/{name}/refresh", [403, 403, 200]),
    ("POST /servers/{name}/accept", [403, 403, 200]),
    ("GET /servers/{name}/account", [404, 404, 400]),
    ("PUT /servers/{name}/account", [404, 404, 400]),
    ("DELETE /servers/{name}/account", [404, 404, 400]),
    ("GET /accounts", [200, 200, 200]),
    ("GET /presets", [200, 200, 200]),
    ("POST /login", [403, 403, 201]),
    ("DELETE /servers/{name}", [403, 403, 200]),
    ("POST /providers", [403, 403, 201]),
    ("GET /providers", [200, 200, 200]),
    ("GET /providers/{name}", [200, 200, 200]),
    ("PATCH /providers/{name}", [403, 403, 200]),
    ("DELETE /providers/{name}", [403, 403, 200]),
    ("GET /tokens", [200, 200, 200]),
    ("POST /tokens", [403, 403, 201]),
    ("DELETE /tokens/{id}", [404, 404, 200]),
    ("GET /members", [200, 200, 200]),
    ("POST /members", [403, 403, 201]),
    ("GET /members/{id}", [404, 200, 200]),
    ("POST /members/{id}/invitation", [403, 403, 201]),
    ("PATCH /members/{id}", [403, 403, 200]),
    ("DELETE /members/{id}", [403, 403, 200]),
    ("DELETE /projects/{name}", [403, 403, 200]),
];

async fn document(gateway: &TestGateway) -> Value {
    Reply::to(HTTP.get(format!("{}/api/v1/openapi.json", gateway.url))).await.ok()
}

/// Each operation, as `METHOD /path`.
fn operations(document: &Value) -> Vec<(String, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    let operations = paths.flat_map(|(path, methods)| {
        let path = path.strip_prefix("/api/v1").unwrap();
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, operation)| (format!("{} {path}", method.to_uppercase()), operation))
    });
    operations.collect()
}

#[tokio::test]
async fn every_route_answers_every_role_as_the_grid_says() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let documented: BTreeSet<_> =
        operations(&document(&scene.gateway).await).into_iter().map(|(route, _)| route).collect();
    assert_eq!(documented, GRID.iter().map(|(route, _)| route.to_string()).collect());

    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    let other = scene.admin.add_member(json!({"name": "member-2"})).await;
    let token = scene.admin.issue(json!({"kind": "mcp", "member": other})).await.id;
    let call = scene.agent.execute("fixture.echo", json!({})).await.header("x-request-id").to_owned();
    scene.project("fixture", &[]).await;
    scene.change_server(json!({"projects": ["fixture"]})).await;

    for &(route, [as_member, as_auditor, as_admin]) in GRID {
        let (method, path) = route.split_once(' ').unwrap();
        let path =
            path.replace("calls/{id}", &format!("calls/{call}")).replace("history", "history?server={name}");
        let id = if path.starts_with("/tokens") { &token } else { &other };
        let url =
            format!("{}/api/v1{}", scene.gateway.url, path.replace("{name}", "fixture").replace("{id}", id));
        // A feed ends only if it is told when.
        let url = if path.starts_with("/events/") { url + "?until=2020-01-01T00:00:00Z" } else { url };
        let body = match route {
            "PUT /rules/{name}" => json!({"approval": {}}),
            "PATCH /settings" => json!({"retention_days": 30}),
            "POST /projects" | "POST /members" | "PATCH /members/{id}" => json!({"name": "new"}),
            "POST /servers" => json!({"name": "new", "url": scene.upstream.url(), "projects": "all"}),
            "PUT /servers/{name}" => {
                json!({"name": "fixture", "url": scene.upstream.url(), "projects": ["fixture"], "allow": "all"})
            }
            "PATCH /servers/{name}" => json!({"description": "new"}),
            "POST /servers/{name}/accept" => json!({"tools": {}}),
            "PUT /servers/{name}/account" => json!({"token": "new"}),
            "POST /login" => json!({"member": other}),
            "POST /providers" => {
                json!({"name": "fixture", "base_url": scene.upstream.url(), "models": [{"name": "a"}]})
            }
            "PATCH /providers/{name}" => json!({"api_key": "new"}),
            "POST /tokens" => json!({"kind": "api", "name": "new", "member": other}),
            _ => json!({}),
        };
        let before = scene.revision().await;
        for (role, token, expected) in [
            ("no token", None, 401),
            ("an invented token", Some("tg_api_invented"), 401),
            ("the admin's MCP token", Some(&*scene.agent.token), 401),
            ("member", Some(&*member.api.token), as_member),
            ("auditor", Some(&*auditor.api.token), as_auditor),
            ("admin", Some(&*scene.admin.token), as_admin),
        ] {
            assert_eq!(scene.revision().await, before, "{route} changed something before {role}");
            let request = HTTP.request(method.parse().unwrap(), &url).json(&body);
            let reply =
                Reply::to(token.into_iter().fold(request, |request, token| request.bearer_auth(token))).await;
            assert_eq!(reply.status, expected, "{route} as {role}: {}", reply.text);
            if expected < 300 && method != "GET" {
                assert!(reply.json()["revision"].is_u64(), "{route}: {}", reply.text);
            }
        }
    }
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => fields.values().flat_map(references).chain(value["$ref"].as_str()).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_document_resolves_its_references_and_declares_its_path_parameters() {
    let document = document(&TestGateway::start().await).await;
    let references: BTreeSet<_> = references(&document).into_iter().collect();
    assert!(references.contains("#/components/schemas/Problem"));
    let dangling: Vec<_> =
        references.iter().filter(|target| document.pointer(&target[1..]).is_none()).collect();
    assert!(dangling.is_empty(), "{dangling:?}");

    let mut ids = BTreeSet::new();
    for (route, operation) in operations(&document) {
        let in_path: BTreeSet<_> =
            route.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).collect();
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let declared =
            parameters.filter(|parameter| parameter["in"] == "path" && parameter["required"] == true);
        assert_eq!(in_path, declared.filter_map(|parameter| parameter["name"].as_str()).collect(), "{route}");
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{route} repeats an id");
    }
}
