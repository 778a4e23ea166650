//! The first link, invitations and passwords.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::assert_unwritten;
use crate::support::{api::Reply, browser::Browser, gateway::TestGateway, wait::within_deadline};

const NAME: &str = "private-name";
const EMAIL: &str = "private-email@example.com";
const PASSWORD: &str = "private-password-1";

/// A member who has taken up an invitation, and chosen a password.
async fn invited(gateway: &TestGateway) -> Browser {
    let printed = gateway.cli(&["member", "invite", NAME, "--email", EMAIL]).await;
    let (link, browser) = (printed.split_whitespace().last().unwrap(), Browser::default());
    browser.post(link, &[("password", "short")]).await.assert_page(400, "12 to 256 characters");
    assert_eq!(browser.post(link, &[("password", PASSWORD)]).await.status, 303);
    browser.post(link, &[]).await.assert_page(410, "no longer works");
    browser
}

async fn attempt(gateway: &TestGateway, browser: &Browser, login: &str, password: &str) -> Reply {
    browser.post(&format!("{}/login", gateway.url), &[("login", login), ("password", password)]).await
}

#[tokio::test]
async fn the_first_start_prints_a_link_that_works_once() {
    let gateway = TestGateway::prepare(&[]);
    let mut serve = gateway.command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut process = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let mut link = String::new();
    while !link.contains("/login/") {
        link = within_deadline("the link", lines.next_line()).await.unwrap().unwrap().trim().into();
    }
    let browser = Browser::default();
    browser.get(&link).await.assert_page(200, "Sign in as admin");
    assert_eq!(browser.post(&link, &[]).await.status, 303);
    browser.get(link.split("login/").next().unwrap()).await.assert_page(200, "admin");
    Browser::default().post(&link, &[]).await.assert_page(410, "no longer works");
}

#[tokio::test]
async fn an_invited_member_signs_in_by_password_and_changing_it_ends_other_sessions() {
    let mut gateway = TestGateway::start().await;
    let (first, second, home) = (invited(&gateway).await, Browser::default(), gateway.url.clone());
    gateway.restart().await;
    assert_eq!(attempt(&gateway, &second, &EMAIL.to_uppercase(), PASSWORD).await.status, 303);
    second.get(&home).await.assert_page(200, NAME);

    let (page, new) = (format!("{home}/password"), "private-password-2");
    second.submit(&page, &[("current", new), ("password", new)]).await.assert_page(403, "present password");
    assert_eq!(first.get(&home).await.status, 200);
    second.submit(&page, &[("current", PASSWORD), ("password", new)]).await.assert_page(200, "is set");
    assert_eq!((first.get(&home).await.status, second.get(&home).await.status), (401, 200));
    assert_eq!(attempt(&gateway, &first, NAME, PASSWORD).await.status, 401);
    assert_eq!(attempt(&gateway, &first, NAME, new).await.status, 303);

    gateway.cli(&["member", "update", NAME, "--disabled"]).await;
    attempt(&gateway, &first, NAME, new).await.assert_page(401, "do not match");
    assert_unwritten(&mut gateway, &[NAME, EMAIL, "private-password", "$argon2"]).await;
}

#[tokio::test]
async fn guesses_are_throttled_alike_for_members_and_strangers() {
    let (gateway, browser) = (TestGateway::start().await, Browser::default());
    invited(&gateway).await;
    for status in [401, 401, 401, 401, 401, 429] {
        let known = attempt(&gateway, &browser, NAME, "wrong").await;
        let unknown = attempt(&gateway, &browser, "nobody", "wrong").await;
        assert_eq!((known.status, unknown.status, known.text), (status, status, unknown.text));
    }
    assert_eq!(attempt(&gateway, &browser, NAME, PASSWORD).await.status, 429);
    let strangers: Vec<_> = (0..40).map(|number| format!("nobody-{number}")).collect();
    let guesses = strangers.iter().map(|login| attempt(&gateway, &browser, login, "wrong"));
    let statuses: Vec<_> =
        futures_util::future::join_all(guesses).await.iter().map(|reply| reply.status).collect();
    assert!(statuses.contains(&401) && statuses.contains(&429), "{statuses:?}");
}

#[tokio::test]
async fn signing_in_goes_on_only_to_this_site() {
    let (gateway, browser) = (TestGateway::start().await, Browser::default());
    invited(&gateway).await;
    let asked =
        browser.get(&format!("{}/password?a=1&b=2", gateway.url)).await.attribute(r#"name="next" value"#);
    let elsewhere = ["https://other.example", "//other.example", "/\\other.example", "/\t/other.example"];
    for (next, expected) in
        elsewhere.map(|next| (next, "/")).into_iter().chain([(&*asked, "/password?a=1&b=2")])
    {
        let form = [("login", NAME), ("password", PASSWORD), ("next", next)];
        assert_eq!(browser.post(&format!("{}/login", gateway.url), &form).await.header("location"), expected);
    }
}

#[tokio::test]
async fn a_member_whose_access_ends_cannot_choose_a_password() {
    let gateway = TestGateway::start().await;
    let member = gateway.admin().add_member(json!({"name": "member"})).await;
    let end = toolgate_events::now() + std::time::Duration::from_hours(30 * 24);
    let token = gateway.admin().issue(json!({"kind": "api", "member": member, "expires_at": end})).await;
    let (link, browser) = (gateway.api(&token.secret).sign_in_link().await, Browser::default());
    browser.post(&link, &[("password", PASSWORD)]).await.assert_page(403, "end date");
    assert_eq!(browser.post(&link, &[]).await.status, 303);
    browser.get(&format!("{}/password", gateway.url)).await.assert_page(403, "end date");
}
