//! An MCP client's side of OAuth, by hand and by the official SDKs.

use serde_json::{Value, json};
use toolgate_events::Digest;
use url::Url;

use crate::support::{
    api::{HTTP, Reply},
    browser::Browser,
    checks::column,
    peers::node,
    scene::Scene,
    upstream::Tool,
    wait::within_deadline,
};

pub const CALLBACK: &str = "http://127.0.0.1:1/callback";
const VERIFIER: &str = "a-verifier-of-at-least-forty-three-characters";

pub struct App {
    pub gateway: String,
    pub id: String,
}

impl App {
    pub async fn try_to_register(gateway: &str, redirect_uri: &str) -> Reply {
        let client = json!({"client_name": "<b>private-app", "redirect_uris": [redirect_uri]});
        Reply::to(HTTP.post(format!("{gateway}/oauth/register")).json(&client)).await
    }

    pub async fn register(gateway: &str, redirect_uri: &str) -> Self {
        let id =
            Self::try_to_register(gateway, redirect_uri).await.ok()["client_id"].as_str().unwrap().into();
        Self { gateway: gateway.into(), id }
    }

    /// The address of the consent page, with these parameters in place of the usual ones.
    pub fn page(&self, changes: &[(&str, &str)]) -> String {
        let challenge = Digest::of(VERIFIER).to_string();
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", CALLBACK),
            ("state", "a b&c"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        Url::parse_with_params(&format!("{}/oauth/authorize", self.gateway), with(&usual, changes))
            .unwrap()
            .into()
    }

    /// What the browser brings back to the app.
    pub async fn answer(&self, browser: &Browser, fields: &[(&str, &str)]) -> Value {
        let request = browser.get(&self.page(&[])).await.attribute(r#"name="request" value"#);
        let reply = browser
            .submit(&self.page(&[]), &with(&[("request", &request), ("answer", "allow")], fields))
            .await;
        assert!(reply.header("location").starts_with(CALLBACK));
        Url::parse(reply.header("location")).unwrap().query_pairs().into_owned().collect()
    }

    pub async fn redeem(&self, answer: &Value, changes: &[(&str, &str)]) -> Reply {
        let code = answer["code"].as_str().unwrap();
        let usual = [("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)];
        self.post("token", &with(&usual, changes)).await
    }

    pub async fn connect(&self, browser: &Browser) -> Value {
        self.redeem(&self.answer(browser, &[]).await, &[]).await.ok()
    }

    pub async fn refresh(&self, tokens: &Value) -> Reply {
        let token = tokens["refresh_token"].as_str().unwrap();
        self.post("token", &[("grant_type", "refresh_token"), ("refresh_token", token)]).await
    }

    pub async fn post(&self, endpoint: &str, form: &[(&str, &str)]) -> Reply {
        let form = with(&[("client_id", &self.id)], form);
        Reply::to(HTTP.post(format!("{}/oauth/{endpoint}", self.gateway)).form(&form)).await
    }
}

fn with<'a>(usual: &[(&'a str, &'a str)], changes: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    kept.chain(changes).copied().collect()
}

#[tokio::test]
async fn the_sdk_clients_connect_from_the_bare_url_of_each_endpoint() {
    let scene = Scene::of([Tool::new("echo")]).await;
    let cookie = format!("toolgate={}", Browser::signed_in(&scene.admin).await.cookies.lock()["toolgate"]);
    let arguments = json!({"text": "through OAuth"});
    let helpers = json!([
        {"name": "search_tools", "arguments": {"name": "fixture.echo"}},
        {"name": "execute_tool", "arguments": {"name": "fixture.echo", "arguments": arguments}},
    ]);
    for (sdk, path, calls) in [
        ("v1", "/mcp", helpers),
        ("v2", "/mcp/tools", json!([{"name": "fixture__echo", "arguments": arguments}])),
        ("v2", "/mcp/servers/fixture", json!([{"name": "echo", "arguments": arguments}])),
    ] {
        let mut client = node(&["oauth_client.js", sdk]);
        client.env("MCP_URL", format!("{}{path}", scene.gateway.url));
        client.env("MCP_COOKIE", &cookie).env("MCP_CALLS", calls.to_string());
        let output = within_deadline("the SDK client", client.output()).await.unwrap();
        let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(printed.contains("through OAuth"), "{sdk} {path}: {printed} {errors}");
    }
    let tokens = scene.admin.get("/tokens").await.ok();
    let apps = tokens["items"].as_array().unwrap().iter().filter(|token| token["app"] == true);
    assert_eq!(column(apps, "name"), ["sdk-v1", "sdk-v2", "sdk-v2"]);
    assert_eq!(scene.upstream.calls().len(), 3);
}
