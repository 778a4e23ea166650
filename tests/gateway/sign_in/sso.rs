//! Single sign-on, against oidc-provider.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};
use url::Url;

use super::{
    assert_unwritten,
    clients::{App, CALLBACK},
};
use crate::support::{
    api::{HTTP, Reply},
    browser::Browser,
    gateway::TestGateway,
    nats::SharedNats,
    peers::node,
    wait::within_deadline,
};

struct Organization {
    gateway: TestGateway,
    issuer: String,
    _provider: Child,
}

impl Organization {
    async fn start(algorithm: &str) -> Self {
        Self::around(TestGateway::prepare(&[]), algorithm).await
    }

    async fn around(mut gateway: TestGateway, algorithm: &str) -> Self {
        let mut provider = node(&["sso_provider.js", algorithm]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(provider.stdout.take().unwrap()).lines();
        let issuer = within_deadline("oidc-provider", lines.next_line()).await.unwrap().unwrap();
        let groups = "cn=admins=role:admin;builders=project:alpha;builders=project:absent";
        let flags = ["--oidc-issuer", &issuer, "--oidc-client-id", "toolgate", "--oidc-group", groups];
        gateway.flags.extend(flags.map(Into::into));
        gateway.variables.push(("TOOLGATE_OIDC_CLIENT_SECRET".into(), "client-secret".into()));
        gateway.launch().await;
        Self { gateway, issuer, _provider: provider }
    }

    /// Goes from the sign-in form through the provider, and returns the address that it sends the browser back to.
    async fn answer(&self, browser: &Browser, next: Value) -> String {
        self.answer_from(&format!("{}/?from=here", self.gateway.url), browser, next).await
    }

    async fn answer_from(&self, page: &str, browser: &Browser, next: Value) -> String {
        Reply::to(HTTP.post(format!("{}/next", self.issuer)).json(&next)).await.ok();
        let form = browser.get(page).await;
        let mut url: Url = form.attribute(r#"id="sso" href"#).parse().unwrap();
        while url.path() != "/sso/callback" {
            url = url.join(browser.get(url.as_str()).await.header("location")).unwrap();
        }
        url.into()
    }

    async fn attempt(&self, next: Value) -> (Reply, Browser) {
        let browser = Browser::default();
        (browser.get(&self.answer(&browser, next).await).await, browser)
    }

    async fn sign_in(&self, person: Value) -> Browser {
        let (reply, browser) = self.attempt(json!({"person": person})).await;
        assert_eq!(reply.header("location"), "/?from=here");
        browser
    }

    /// Each member's name, email address, role and projects.
    async fn members(&self) -> Vec<Value> {
        let list = self.gateway.admin().get("/members").await.ok();
        let members = list["items"].as_array().unwrap().iter();
        members.map(|one| json!([one["name"], one["email"], one["role"], one["projects"]])).collect()
    }
}

#[tokio::test]
async fn groups_decide_roles_and_projects_at_each_sign_in() {
    let mut organization = Organization::start("RS256").await;
    let (admin, home) = (organization.gateway.admin(), organization.gateway.url.clone());
    for name in ["alpha", "by-hand"] {
        admin.post("/projects", json!({"name": name})).await.ok();
    }
    let (name, email) = ("private-name", "private-email@example.com");
    let person = |groups: &[&str]| json!({"sub": "private-subject", "name": name, "email": email, "email_verified": true, "groups": groups});
    organization
        .attempt(json!({"person": person(&["private-group"])}))
        .await
        .0
        .assert_page(400, "not a member");

    let browser = organization.sign_in(person(&["cn=admins", "builders"])).await;
    browser.get(&home).await.assert_page(200, name);
    browser.get(&format!("{home}/password")).await.assert_page(403, "single sign-on");
    assert_eq!(organization.members().await[1..], [json!([name, email, "admin", ["alpha"]])]);

    organization.gateway.restart().await;
    let id = admin.get("/members").await.ok()["items"][1]["id"].as_str().unwrap().to_owned();
    admin.put(&format!("/projects/by-hand/members/{id}")).await.ok();
    organization.sign_in(person(&[])).await;
    assert_eq!(organization.members().await[1..], [json!([name, email, "member", ["by-hand"]])]);

    admin.patch(&format!("/members/{id}"), json!({"disabled": true})).await.ok();
    assert_eq!(browser.get(&home).await.status, 401);
    organization.attempt(json!({"person": person(&["cn=admins"])})).await.0.assert_page(400, "disabled");
    assert_unwritten(
        &mut organization.gateway,
        &["private-name", email, "private-subject", "private-group", "client-secret"],
    )
    .await;
}

#[tokio::test]
async fn only_a_verified_email_finds_a_member_and_the_last_admin_stays_one() {
    let organization = Organization::start("ES256").await;
    let email = "admin@example.com";
    organization.gateway.cli(&["member", "update", "admin", "--email", email]).await;
    let person = |sub: &str, verified: bool| json!({"sub": sub, "name": sub, "email": email, "email_verified": verified, "groups": ["builders"]});
    organization.sign_in(person("member-1", false)).await;
    organization.sign_in(person("member-2", true)).await;
    assert_eq!(
        organization.members().await,
        [json!(["admin", email, "admin", []]), json!(["member-1", null, "member", []])]
    );
    organization
        .attempt(json!({"person": person("member-3", true)}))
        .await
        .0
        .assert_page(400, "nother member");
}

#[tokio::test]
async fn an_answer_counts_only_in_its_own_browser_and_with_a_sound_id_token() {
    let organization = Organization::start("RS256").await;
    let (person, browser) = (json!({"sub": "member-1", "groups": ["builders"]}), Browser::default());
    for (spoil, cause) in [
        (json!({"forged": true}), "not signed"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"aud": "other"}), "another client"),
        (json!({"aud": ["toolgate", "other"], "azp": "other"}), "another client"),
        (json!({"exp": 1}), "at this time"),
        (json!({"nonce": "other"}), "another sign-in"),
        (json!({"sub": "other"}), "someone else"),
    ] {
        organization.attempt(json!({"person": person, "spoil": spoil})).await.0.assert_page(502, cause);
    }
    let answer = organization.answer(&browser, json!({"person": person})).await;
    Browser::default().get(&answer).await.assert_page(400, "no sign-in");
    browser.get(&answer.replace("state=", "state=x")).await.assert_page(400, "no sign-in");
    browser.get(&answer.replace("iss=", "iss=x")).await.assert_page(502, "does not name");
    assert_eq!(organization.members().await.len(), 1);
    assert_eq!(browser.get(&answer).await.status, 303);
}

#[tokio::test]
async fn an_app_that_began_at_localhost_is_answered_under_that_name() {
    let (organization, browser) = (Organization::start("RS256").await, Browser::default());
    let home = &organization.gateway.url;
    let known_as = home.replace("127.0.0.1", "localhost");
    let page = App::register(&known_as, CALLBACK).await.page(&[("resource", &format!("{known_as}/mcp"))]);
    let person = json!({"person": {"sub": "member-1", "groups": ["builders"]}});
    let answer = organization.answer_from(&page, &browser, person).await;
    let consent = format!("{home}{}", browser.get(&answer).await.header("location"));
    let request = browser.get(&consent).await.attribute(r#"name="request" value"#);
    let allowed = browser.submit(&consent, &[("request", &request), ("answer", "allow")]).await;
    let back: Url = allowed.header("location").parse().unwrap();
    assert!(back.query_pairs().any(|(name, value)| name == "iss" && value == known_as), "{back}");
}

#[tokio::test]
async fn a_sign_in_that_began_at_one_node_ends_at_another() {
    let nats = SharedNats::start().await;
    let organization = Organization::around(TestGateway::node(&nats.url(), &[]), "RS256").await;
    let (first, mut second) = (&organization.gateway, TestGateway::prepare(&[]));
    (second.flags, second.variables) = (first.flags.clone(), first.variables.clone());
    second.launch().await;
    let (browser, person) =
        (Browser::default(), json!({"sub": "1", "name": "member-1", "groups": ["cn=admins"]}));
    let callback = organization.answer(&browser, json!({"person": person})).await;
    assert_eq!(browser.get(&callback.replace(&first.url, &second.url)).await.status, 303);
    browser.get(&first.url).await.assert_page(200, "member-1");
}
