//! The browser session.

use serde_json::json;

use crate::support::{
    api::{HTTP, Reply},
    browser::Browser,
    gateway::TestGateway,
    scene::Scene,
};

#[tokio::test]
async fn a_link_signs_in_once_and_the_session_opens_only_pages() {
    let mut gateway = TestGateway::start().await;
    let printed = gateway.cli(&["login"]).await;
    let (link, browser, home) =
        (printed.split_whitespace().last().unwrap(), Browser::default(), gateway.url.clone());
    let page = browser.get(link).await;
    page.assert_page(200, "Sign in as admin");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    browser.get(&home).await.assert_page(401, "Sign in first");
    assert!(browser.post(link, &[]).await.header("set-cookie").contains("HttpOnly; SameSite=Lax"));
    Browser::default().post(link, &[]).await.assert_page(410, "no longer works");

    gateway.restart().await;
    let csrf = browser.get(&home).await.attribute(r#"name="csrf" value"#);
    let secret = browser.cookies.lock()["toolgate"].clone();
    assert_eq!(gateway.api(&secret).get("/me").await.status, 401);
    assert_eq!(
        Reply::to(HTTP.post(format!("{home}/mcp")).bearer_auth(&secret).json(&json!({}))).await.status,
        401
    );
    assert_eq!(browser.get(&format!("{home}/api/v1/me")).await.status, 401);
    let with_cookie = async |secret: &str| {
        Reply::to(HTTP.get(&home).header("cookie", format!("toolgate={secret}"))).await.status
    };
    assert_eq!(with_cookie(&gateway.admin().token).await, 401);

    browser.post(&format!("{home}/logout"), &[]).await.assert_page(403, "form");
    browser.post(&format!("{home}/logout"), &[("csrf", &csrf)]).await.assert_page(200, "Signed out");
    assert_eq!(with_cookie(&secret).await, 401);
}

#[tokio::test]
async fn a_session_ends_with_its_member_and_shows_their_name_as_text() {
    let scene = Scene::of([]).await;
    let member = scene.person("member").await;
    let (path, home) = (format!("/members/{}", member.id), &scene.gateway.url);
    scene.admin.patch(&path, json!({"name": "<b>member"})).await.ok();
    let browser = Browser::signed_in(&member.api).await;
    browser.get(home).await.assert_page(200, "&#60;b&#62;member");
    for disabled in [true, false] {
        scene.admin.patch(&path, json!({"disabled": disabled})).await.ok();
        assert_eq!(browser.get(home).await.status, 401);
    }
    let token = scene.admin.issue(json!({"kind": "api", "member": member.id})).await;
    let browser = Browser::signed_in(&scene.gateway.api(&token.secret)).await;
    scene.admin.delete(&path).await.ok();
    assert_eq!(browser.get(home).await.status, 401);
}

#[tokio::test]
async fn behind_https_the_cookie_is_secure_and_ends_with_the_token_that_asked_for_it() {
    let gateway = TestGateway::start_with(&["--public-url", "https://gate.example"]).await;
    let member = gateway.admin().add_member(json!({"name": "member"})).await;
    let end = toolgate_events::now() + std::time::Duration::from_hours(1);
    let token = gateway.admin().issue(json!({"kind": "api", "member": member, "expires_at": end})).await;
    let link = gateway.api(&token.secret).sign_in_link().await.replace("https://gate.example", &gateway.url);
    let reply = Browser::default().post(&link, &[]).await;
    let cookie = reply.header("set-cookie");
    assert!(
        cookie.starts_with("__Host-") && cookie.ends_with("; Secure") && cookie.contains("Max-Age=35"),
        "{cookie}"
    );
}
