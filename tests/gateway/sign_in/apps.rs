//! The authorization server: what it grants, what it refuses, and how a grant ends.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::{
    assert_unwritten,
    clients::{App, CALLBACK},
};
use crate::support::{
    agent::Agent,
    api::{HTTP, Reply},
    browser::Browser,
    gateway::TestGateway,
    scene::Scene,
    upstream::Tool,
    wait::until,
};

fn access(tokens: &Value) -> &str {
    tokens["access_token"].as_str().unwrap()
}

async fn works(app: &App, tokens: &Value) -> bool {
    let request = HTTP.post(format!("{}/mcp", app.gateway)).bearer_auth(access(tokens));
    Reply::to(request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}))).await.status != 401
}

#[track_caller]
fn assert_error(reply: Reply, status: u16, code: &str) {
    assert_eq!((reply.status, &reply.json()["error"]), (status, &json!(code)), "{reply:?}");
}

#[tokio::test]
async fn a_grant_is_one_identity_until_a_refresh_token_is_used_twice() {
    let mut scene = Scene::of([Tool::new("echo")]).await;
    let member = scene.person("member").await;
    scene.project("alpha", &[&member]).await;
    let (browser, before) = (Browser::signed_in(&member.api).await, scene.revision().await);
    let app = App::register(&scene.gateway.url, "http://127.0.0.1/callback").await;
    let page = browser.get(&app.page(&[])).await;
    page.assert_page(200, "&#60;b&#62;private-app");
    let policy = page.header("content-security-policy");
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("form-action"));
    let denied = json!({"error": "access_denied", "state": "a b&c", "iss": app.gateway});
    assert_eq!(app.answer(&browser, &[("answer", "deny")]).await, denied);
    let answer = app.answer(&browser, &[("project", "alpha")]).await;
    assert_eq!(scene.revision().await, before);

    let first = app.redeem(&answer, &[]).await.ok();
    let listed = member.api.get("/tokens").await.ok();
    assert!(
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["app"] == true && one["expires_at"].is_null())
    );
    let mut agent = Agent::connect(&app.gateway, access(&first)).await;
    agent.select("fixture.echo").await;
    assert_eq!(scene.gateway.api(access(&first)).get("/me").await.status, 401);
    let second = app.refresh(&first).await.ok();
    scene.gateway.restart().await;
    agent.token = access(&second).into();
    assert_eq!(scene.attempt(&agent, "fixture.echo").await, "ok ok");
    let call = scene.ended("").await;
    assert_eq!(json!([call["member"], call["project"]]), json!([member.id, "alpha"]));

    assert_error(app.refresh(&first).await, 400, "invalid_grant");
    assert!(!works(&app, &second).await);
    assert_error(app.refresh(&second).await, 400, "invalid_grant");
    assert_unwritten(&mut scene.gateway, &["private-app", &app.id, access(&first)]).await;
}

#[tokio::test]
async fn a_code_needs_its_own_client_verifier_and_resource_and_works_once() {
    let gateway = TestGateway::start().await;
    let (browser, app) =
        (Browser::signed_in(&gateway.admin()).await, App::register(&gateway.url, CALLBACK).await);
    let (answer, other) = (app.answer(&browser, &[]).await, App::register(&gateway.url, CALLBACK).await);
    for (change, code) in [
        (("code_verifier", &*"x".repeat(43)), "invalid_grant"),
        (("client_id", &other.id), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1:2/callback"), "invalid_grant"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_error(app.redeem(&answer, &[change]).await, 400, code);
    }
    let tokens = app.redeem(&answer, &[]).await.ok();
    assert_error(other.refresh(&tokens).await, 400, "invalid_grant");
    assert!(
        works(&app, &tokens).await && !works(&app, &json!({"access_token": tokens["refresh_token"]})).await
    );
    assert_error(app.redeem(&answer, &[]).await, 400, "invalid_grant");
    assert!(!works(&app, &tokens).await);
}

#[tokio::test]
async fn a_faulty_request_is_never_redirected() {
    let gateway = TestGateway::start().await;
    for uri in ["http://app.example/callback", "javascript:alert(1)", "https://app.example/#a", "callback"] {
        assert_error(App::try_to_register(&gateway.url, uri).await, 400, "invalid_redirect_uri");
    }
    let (browser, app) =
        (Browser::signed_in(&gateway.admin()).await, App::register(&gateway.url, CALLBACK).await);
    Browser::default().get(&app.page(&[])).await.assert_page(401, "Sign in first");
    for (change, cause) in [
        (("redirect_uri", "http://127.0.0.1:1/callback/more"), "did not register"),
        (("redirect_uri", "http://localhost:1/callback"), "did not register"),
        (("code_challenge_method", "plain"), "S256"),
        (("code_challenge", ""), "32 bytes"),
        (("client_id", "invented"), "not registered"),
        (("resource", "https://other.example/mcp"), "no MCP endpoint"),
    ] {
        browser.get(&app.page(&[change])).await.assert_page(400, cause);
    }
    browser.post(&app.page(&[]), &[("answer", "allow")]).await.assert_page(403, "form");
    let web = App::register(&gateway.url, "https://app.example/callback").await;
    for (uri, status) in [("https://app.example/callback", 200), ("https://app.example:8443/callback", 400)] {
        assert_eq!(browser.get(&web.page(&[("redirect_uri", uri)])).await.status, status);
    }
}

#[tokio::test]
async fn a_grant_ends_when_it_is_revoked_or_its_member_is_disabled() {
    let scene = Scene::of([]).await;
    let member = scene.person("member").await;
    let (browser, app) =
        (Browser::signed_in(&member.api).await, App::register(&scene.gateway.url, CALLBACK).await);
    for kind in ["access_token", "refresh_token"] {
        let tokens = app.connect(&browser).await;
        assert_eq!(app.post("revoke", &[("token", tokens[kind].as_str().unwrap())]).await.status, 200);
        assert!(!works(&app, &tokens).await);
    }
    let (mut tokens, unredeemed) = (app.connect(&browser).await, app.answer(&browser, &[]).await);
    for _ in 0..10 {
        tokens = app.refresh(&tokens).await.ok();
    }
    assert_error(app.refresh(&tokens).await, 429, "temporarily_unavailable");
    assert!(works(&app, &tokens).await);
    for disabled in [true, false] {
        scene.admin.patch(&format!("/members/{}", member.id), json!({"disabled": disabled})).await.ok();
        assert!(!works(&app, &tokens).await);
        assert_error(app.refresh(&tokens).await, 400, "invalid_grant");
        assert_error(app.redeem(&unredeemed, &[]).await, 400, "invalid_grant");
    }
}

#[tokio::test]
async fn an_access_token_expires_and_its_grant_does_not() {
    let gateway = TestGateway::start_with(&["--app-token-lifetime", "1s"]).await;
    let app = App::register(&gateway.url, CALLBACK).await;
    let tokens = app.connect(&Browser::signed_in(&gateway.admin()).await).await;
    until("its expiry", async || !works(&app, &tokens).await).await;
    app.refresh(&tokens).await.ok();
}

#[tokio::test]
async fn a_metadata_document_is_fetched_for_members_only_and_from_loopback_only_by_a_local_gateway() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let id = format!("http://{}/client.json", listener.local_addr().unwrap());
    let document = json!({"client_id": id, "client_name": "published", "redirect_uris": [CALLBACK]});
    let fetches = Arc::new(AtomicUsize::new(0));
    let counter = fetches.clone();
    let serve = move || {
        counter.fetch_add(1, SeqCst);
        std::future::ready(axum::Json(document.clone()))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());

    let mut gateway = TestGateway::start().await;
    let (browser, app) =
        (Browser::signed_in(&gateway.admin()).await, App { gateway: gateway.url.clone(), id });
    browser.get(&app.page(&[])).await.assert_page(200, "Published by");
    assert!(works(&app, &app.connect(&browser).await).await);
    browser.get(&app.page(&[("client_id", &format!("{}x", app.id))])).await.assert_page(400, "another app");

    let before = fetches.load(SeqCst);
    assert_eq!(Browser::default().get(&app.page(&[])).await.status, 401);
    gateway.flags = vec!["--public-url".into(), gateway.url.clone()];
    gateway.restart().await;
    browser.get(&app.page(&[])).await.assert_page(400, "public https://");
    assert_eq!(fetches.load(SeqCst), before);
}
