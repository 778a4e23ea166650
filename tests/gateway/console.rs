//! The web console: in a real browser, and form by form.

use std::{path::Path, time::Duration};

use serde_json::json;
use tokio::{process::Command, time::timeout};

use crate::support::{
    api::{HTTP, Reply},
    browser::Browser,
    gateway::TestGateway,
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
};

#[tokio::test]
async fn an_admin_and_a_member_get_from_nothing_to_a_call_in_a_browser() {
    let hostile = json!({
        "name": "wipe", "description": "<img src=x onerror=alert(1)>", "inputSchema": {"type": "object"},
        "annotations": {"destructiveHint": true},
    });
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let add_note = Tool::defined(json!({"name": "add_note", "inputSchema": schema}));
    let upstream = FixtureUpstream::start([add_note, Tool::defined(hostile)]).await;
    upstream.configure(|settings| settings.required_header = Some(("authorization", "Bearer own".into())));
    let gateway = TestGateway::start().await;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/console");
    let chromium = std::env::var("CHROMIUM").expect("the browser test is not set up: run scripts/test");
    let mut journey = Command::new("node");
    journey.args(["journey.js", &gateway.admin().sign_in_link().await, &upstream.url(), "own"]);
    journey.current_dir(folder).env("CHROMIUM", chromium).kill_on_drop(true);
    let output = timeout(Duration::from_mins(10), journey.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let sent: Vec<_> = upstream.calls().into_iter().map(|call| call.arguments.unwrap().to_string()).collect();
    // One from the Playground and one from an agent. Each had a second call rejected.
    assert_eq!(sent, [r#"{"text":"approved"}"#, r#"{"text":"wanted"}"#]);
}

#[tokio::test]
async fn an_auditor_is_told_that_they_see_only_some_projects_calls() {
    let scene = Scene::start().await;
    let auditor = scene.person("auditor").await;
    for (api, is_told) in [(&auditor.api, true), (&scene.admin, false)] {
        let browser = Browser::signed_in(api).await;
        for path in ["activity", "sessions"] {
            let page = browser.get(&format!("{}/{path}", scene.gateway.url)).await;
            assert_eq!((page.status, page.text.contains("those in your projects")), (200, is_told));
        }
    }
}

#[tokio::test]
async fn ticks_change_only_the_actions_that_their_page_showed() {
    let scene = Scene::of((100..160).map(|number| Tool::new(&format!("t{number}")))).await;
    scene.change_server(json!({"allow": ["t100", "t150", "unlisted"]})).await;
    let (browser, url) = (Browser::signed_in(&scene.admin).await, server_page(&scene, "?page=2"));
    let page = browser.get(&url).await;
    assert!(page.text.contains("51 to 60 of 60") && !page.text.contains("t100"));
    let (revision, ticks) =
        (field(&page, "revision"), [("shown", "t150"), ("shown", "t151"), ("tick", "t151")]);
    let form = [&ticks[..], &[("form", "actions"), ("revision", &revision)]].concat();
    assert_eq!(browser.submit(&url, &form).await.header("location"), "/servers/fixture?page=2&saved=1");
    assert_eq!(scene.server().await["allow"], json!(["t100", "t151", "unlisted"]));
    browser.submit(&url, &form).await.assert_page(412, "read it again");

    let (url, revision) = (server_page(&scene, "?q=t15"), field(&browser.get(&url).await, "revision"));
    browser.submit(&url, &[("form", "actions"), ("revision", &revision), ("do", "deny-matching")]).await;
    assert_eq!(scene.server().await["allow"], json!(["t100", "unlisted"]));
}

#[tokio::test]
async fn a_changed_definition_is_accepted_from_its_diff_and_a_preview_changes_nothing() {
    let scene = Scene::of([Tool::new("echo")]).await;
    scene.change_server(json!({"allow": ["echo"]})).await;
    let changed = json!({"name": "echo", "description": "Sends\u{200b}", "inputSchema": {"type": "object"}});
    scene.relist([Tool::defined(changed)]).await;
    let (browser, url) = (Browser::signed_in(&scene.admin).await, server_page(&scene, "?only=held"));
    let page = browser.get(&url).await;
    page.assert_page(200, "The echo tool");
    page.assert_page(200, "Sends\\u200b");
    browser.submit(&url, &[("form", "accept"), ("tool", "echo"), ("digest", &field(&page, "digest"))]).await;
    scene.succeed(&scene.agent, "fixture.echo").await;

    scene.gateway.add_server("other", &scene.upstream).await;
    scene.succeed(&scene.agent, "other.echo").await;
    let revision = field(&browser.get(&url).await, "revision");
    let form = [("form", "actions"), ("revision", &revision), ("shown", "echo"), ("preview", "1")];
    browser.submit(&url, &form).await.assert_page(200, "denied 1 of the 1 calls to fixture");
    assert_eq!(scene.server().await["allow"], json!(["echo"]));
}

#[tokio::test]
async fn a_rule_and_its_removal_are_previewed_before_they_are_applied() {
    let scene = Scene::start().await;
    assert_eq!([scene.echo().await, scene.echo().await], ["ok", "ok"]);
    let (browser, url) = (Browser::signed_in(&scene.admin).await, format!("{}/rules", scene.gateway.url));
    let preview =
        async |form: &[(&str, &str)]| browser.submit(&url, &[form, &[("preview", "1")]].concat()).await;
    let limit =
        [("name", "pace"), ("do", "rate_limit"), ("calls", "1"), ("seconds", "3600"), ("per", "member")];
    let page = preview(&limit).await;
    page.assert_page(200, "denied 1 of the 2 calls that passed");
    assert!(field(&page, "do") == "rate_limit" && !page.text.contains(r#"name="preview""#));
    let condition = [("name", "no"), ("server", "fixture"), ("do", "arguments"), ("condition", "false")];
    preview(&condition).await.assert_page(200, "applies to 2 of the 2 calls to fixture");
    assert_eq!(scene.admin.get("/rules").await.ok()["items"], json!([]));

    browser.submit(&url, &limit).await;
    assert_eq!([scene.echo().await, scene.echo().await], ["ok", "rate_limited"]);
    preview(&[("name", "pace"), ("do", "remove")]).await.assert_page(200, "refused or held 1 call in");
    scene.admin.get("/rules/pace").await.ok();
}

#[tokio::test]
async fn services_and_changes_come_a_page_at_a_time() {
    let scene = Scene::of([Tool::new("echo")]).await;
    for number in 100..151 {
        scene.gateway.add_server(&format!("s{number}"), &scene.upstream).await;
    }
    let (browser, home) = (Browser::signed_in(&scene.admin).await, &scene.gateway.url);
    let page = browser.get(&format!("{home}/?page=2")).await;
    assert!(
        page.text.contains("51 to 52 of 52") && page.text.contains("s150") && !page.text.contains("s100")
    );
    assert!(!browser.get(&format!("{home}/?q=s150")).await.text.contains("s149"));

    let (mut query, mut revisions) = (Some(String::new()), Vec::<u64>::new());
    while let Some(next) = query {
        let text = browser.get(&format!("{home}/audit/history{next}")).await.text;
        let after = |start: &str| {
            Vec::from_iter(text.split(start).skip(1).map(|rest| rest.split('"').next().unwrap()))
        };
        revisions.extend(after("/audit?at=").into_iter().map(|number| number.parse::<u64>().unwrap()));
        query = after("?before=").pop().map(|number| format!("?before={number}"));
    }
    assert_eq!(revisions, Vec::from_iter((1..=scene.revision().await).rev()));
}

#[tokio::test]
async fn pages_show_a_member_no_more_than_the_api_does() {
    let scene = Scene::start().await;
    scene.echo().await;
    let call = scene.admin.activity("").await[0]["request_id"].as_str().unwrap().to_owned();
    let admins = ["/servers", "/servers/fixture", "/add-server", "/rules", "/settings"];
    let admins = [&admins[..], &["/settings/projects", "/settings/models"]].concat();
    let auditors = ["/audit", "/audit/access", "/audit/history", "/audit/log", "/audit/export"];
    for (role, audit_status, call_status) in [("member", 403, 404), ("auditor", 200, 200)] {
        let (person, url) = (scene.person(role).await, |path: &str| format!("{}{path}", scene.gateway.url));
        let browser = Browser::signed_in(&person.api).await;
        let (csrf, own) =
            (field(&browser.get(&url("/")).await, "csrf"), format!("/settings/members/{}", person.id));
        for path in admins.iter().copied().chain([own.as_str()]) {
            assert_eq!(browser.get(&url(path)).await.status, 403, "{role} {path}");
            let posted = browser.post(&url(path), &[("csrf", &csrf)]).await.status;
            assert_eq!(posted, if path == "/servers" { 405 } else { 403 }, "{role} {path}");
        }
        for path in auditors.into_iter().chain(["/invocations?server=fixture"]) {
            assert_eq!(browser.get(&url(path)).await.status, audit_status, "{role} {path}");
        }
        assert_eq!(browser.get(&url(&format!("/activity/{call}"))).await.status, call_status);
        assert_eq!(browser.get(&url("/activity")).await.text.contains(&call), role == "auditor");
    }
}

#[tokio::test]
async fn a_token_from_the_console_outlasts_the_session_but_not_its_members_own_limit() {
    let gateway = TestGateway::start().await;
    let (admin, end) = (gateway.admin(), toolgate_events::now() + Duration::from_hours(30 * 24));
    for limit in [None, Some(end)] {
        let member = admin.add_member(json!({"name": "member"})).await;
        let api = gateway
            .api(&admin.issue(json!({"kind": "api", "member": member, "expires_at": limit})).await.secret);
        let page = Browser::signed_in(&api)
            .await
            .submit(&format!("{}/connect", gateway.url), &[("name", "laptop")])
            .await;
        page.assert_page(200, "tg_mcp_");
        let tokens = api.get("/tokens").await.ok();
        let issued =
            tokens["items"].as_array().unwrap().iter().find(|token| token["name"] == "laptop").unwrap();
        let day = issued["expires_at"].as_str().map(|time| time[..10].to_owned());
        assert_eq!(day, limit.map(|end| end.date_naive().to_string()));
    }
}

#[tokio::test]
async fn an_unknown_path_is_a_page_for_a_browser_alone() {
    let gateway = TestGateway::start().await;
    let get = |kinds| Reply::to(HTTP.get(format!("{}/nothing", gateway.url)).header("accept", kinds));
    let page = get("text/html,*/*;q=0.8").await;
    page.assert_page(404, "There is no such page");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    assert_eq!(get("*/*").await.json()["code"], "not_found");
}

fn server_page(scene: &Scene, query: &str) -> String {
    format!("{}/servers/fixture{query}", scene.gateway.url)
}

fn field(page: &Reply, name: &str) -> String {
    page.attribute(&format!(r#"name="{name}" value"#))
}
