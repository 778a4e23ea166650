//! Search with the real embedding model, and where that model comes from.

use std::{
    fs,
    future::IntoFuture,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::http::{StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{
    agent::Agent,
    checks::{column, described},
    gateway::TestGateway,
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
    wait::until,
};

const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
/// Shares no term with the tool that it asks for, `fixture.get_forecast`.
const PARAPHRASE: &str = "will it rain tomorrow";

fn tools() -> Vec<Tool> {
    let tools = [
        ("get_forecast", "Gives the weather for a city."),
        ("send_mail", "Sends an email to a recipient."),
        ("list_invoices", "Lists the invoices of a customer."),
        ("create_invoice", "Creates an invoice for a customer."),
        ("delete_file", "Deletes a file from the disk."),
        ("tickets", "查询火车票的余票"),
        ("recipes", "推荐今天的菜谱"),
    ];
    tools.map(|(name, text)| described(name, text)).into()
}

async fn serving(mut gateway: TestGateway) -> (TestGateway, FixtureUpstream, Agent) {
    gateway.launch().await;
    let upstream = FixtureUpstream::start(tools()).await;
    gateway.add_server("fixture", &upstream).await;
    let agent = gateway.agent().await;
    (gateway, upstream, agent)
}

async fn hybrid() -> (TestGateway, FixtureUpstream, Agent) {
    let mut gateway = TestGateway::prepare(&[]);
    gateway.use_search_model();
    let served = serving(gateway).await;
    served.0.wait_for_hybrid_search().await;
    served
}

/// A gateway that knows of no model but through these variables.
fn with_variables(variables: &[(&str, &str)]) -> TestGateway {
    let mut gateway = TestGateway::prepare(&["--search-model", "hub"]);
    gateway.variables.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    gateway
}

fn snapshot_in(cache: &Path) -> PathBuf {
    cache.join("models--Xenova--all-MiniLM-L6-v2/snapshots").join(REVISION)
}

/// The folder with the model's files in this user's cache, which a gateway has filled.
async fn real_model() -> PathBuf {
    hybrid().await;
    let path = |name| std::env::var_os(name).map(PathBuf::from);
    let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| path("HOME").unwrap().join(".cache"));
    snapshot_in(
        &path("HF_HUB_CACHE").unwrap_or(path("HF_HOME").unwrap_or(caches.join("huggingface")).join("hub")),
    )
}

async fn found(agent: &Agent, query: &str) -> Vec<String> {
    column(&agent.search(json!({"query": query})).await, "name")
}

async fn wait_for_reason(gateway: &TestGateway, reason: &str) {
    until(reason, async || gateway.search_status().await == json!({"ranking": "lexical", "reason": reason}))
        .await;
}

#[tokio::test]
async fn a_search_goes_by_meaning_among_permitted_actions() {
    let (gateway, _upstream, agent) = hybrid().await;
    for (query, expected) in [
        (PARAPHRASE, &["fixture.get_forecast"][..]),
        ("erase a document", &["fixture.delete_file"]),
        ("which bills does this client have", &["fixture.list_invoices", "fixture.create_invoice"]),
        ("make a bill for this client", &["fixture.create_invoice", "fixture.list_invoices"]),
        ("火车票", &["fixture.tickets"]),
        ("播放音乐", &[]),
        ("tune a guitar", &[]),
        ("?!", &[]),
    ] {
        assert_eq!(found(&agent, query).await, expected, "{query}");
    }
    assert_eq!(found(&agent, &"weather ".repeat(1000)).await, ["fixture.get_forecast"]);
    assert!(!gateway.log().contains("guitar"));

    gateway.admin().patch("/servers/fixture", json!({"allow": ["send_mail"]})).await.ok();
    assert_eq!(found(&agent, PARAPHRASE).await, [""; 0]);
    assert_eq!(found(&agent, "write to a colleague's inbox").await, ["fixture.send_mail"]);
}

#[tokio::test]
async fn a_vector_is_computed_once_unless_its_file_is_damaged() {
    let (mut gateway, upstream, agent) = hybrid().await;
    let indexed = async |gateway: &TestGateway, count| {
        until("indexing", async || gateway.indexed_listings().len() >= count).await;
        gateway.indexed_listings().split_off(count - 1)
    };
    let (first, file) = (indexed(&gateway, 1).await, gateway.data_dir().join("search-vectors"));
    until("the file", async || file.exists()).await;
    gateway.restart().await;
    assert_eq!(indexed(&gateway, 2).await, ["server=fixture new_vectors=0"]);
    assert_eq!(found(&agent, PARAPHRASE).await, ["fixture.get_forecast"]);

    gateway.stop().await;
    let mut content = fs::read(&file).unwrap();
    content[100] ^= 1;
    fs::write(&file, content).unwrap();
    gateway.launch().await;
    assert_eq!(indexed(&gateway, 3).await, first);

    // One vector for the tool, and one for the only word that is new.
    gateway.add_server("post", &FixtureUpstream::start([described("send", "")]).await).await;
    assert_eq!(indexed(&gateway, 4).await, ["server=post new_vectors=2"]);
    upstream.configure(|settings| settings.tools.push(described("get_file", "")));
    gateway.admin().post("/servers/fixture/refresh", json!({})).await.ok();
    assert_eq!(indexed(&gateway, 5).await, ["server=fixture new_vectors=1"]);
}

#[tokio::test]
async fn search_is_lexical_until_the_hub_gives_the_pinned_files() {
    let (model, home) = (real_model().await, TempDir::new().unwrap());
    let is_honest = Arc::new(Mutex::new(false));
    let honest = is_honest.clone();
    let hub = axum::Router::new().fallback(async move |uri: Uri| {
        let name = uri.path().strip_prefix(&format!("/Xenova/all-MiniLM-L6-v2/resolve/{REVISION}/"));
        let mut content = fs::read(model.join(name.ok_or(StatusCode::NOT_FOUND)?)).unwrap();
        content[0] ^= u8::from(!*honest.lock());
        Ok::<_, StatusCode>(content)
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, hub).into_future());
    let variables = [("HF_ENDPOINT", &*endpoint), ("HF_HOME", home.path().to_str().unwrap())];
    let offline = || with_variables(&[variables[0], variables[1], ("HF_HUB_OFFLINE", "1")]);

    let (gateway, ..) = serving(offline()).await;
    wait_for_reason(&gateway, "model_unavailable").await;
    assert!(gateway.log().contains("HF_HUB_OFFLINE forbids a download"));

    let (gateway, _upstream, agent) = serving(with_variables(&variables)).await;
    wait_for_reason(&gateway, "model_unavailable").await;
    assert!(gateway.log().contains("cannot download vocab.txt: its SHA-256"));
    assert_eq!(found(&agent, "weather").await, ["fixture.get_forecast"]);
    assert_eq!(found(&agent, PARAPHRASE).await, [""; 0]);
    assert!(!home.path().join("hub").exists());

    *is_honest.lock() = true;
    until("another attempt", async || gateway.search_status().await["reason"] != "model_unavailable").await;
    gateway.wait_for_hybrid_search().await;
    assert_eq!(found(&agent, PARAPHRASE).await, ["fixture.get_forecast"]);
    assert!(snapshot_in(&home.path().join("hub")).join("onnx/model_quantized.onnx").exists());
    serving(offline()).await.0.wait_for_hybrid_search().await;
}

#[tokio::test]
async fn a_hub_that_never_answers_holds_up_nothing() {
    let (silent, home) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let gateway =
        with_variables(&[("HF_ENDPOINT", &endpoint), ("HF_HUB_CACHE", home.path().to_str().unwrap())]);
    let (mut gateway, _upstream, agent) = serving(gateway).await;
    assert_eq!(found(&agent, "weather").await, ["fixture.get_forecast"]);
    wait_for_reason(&gateway, "model_loading").await;
    gateway.stop().await;
}

#[tokio::test]
async fn the_model_can_come_from_a_folder_or_be_off() {
    let from =
        async |source: &Path| TestGateway::start_with(&["--search-model", source.to_str().unwrap()]).await;
    from(&real_model().await).await.wait_for_hybrid_search().await;
    wait_for_reason(&from("off".as_ref()).await, "model_off").await;
    let empty = TempDir::new().unwrap();
    let gateway = from(empty.path()).await;
    wait_for_reason(&gateway, "model_unavailable").await;
    assert!(gateway.log().contains(&format!("cannot use {}/vocab.txt", empty.path().display())));
}

#[tokio::test]
async fn the_helpers_name_the_callers_services_in_under_400_tokens() {
    let scene = Scene::of(tools()).await;
    let helpers = async || {
        scene.agent.modern("").ask("tools/list", json!({})).await.ok()["result"]["tools"].to_string()
    };
    scene.admin.post("/projects", json!({"name": "closed"})).await.ok();
    let hidden =
        json!({"name": "hidden", "url": scene.upstream.url(), "projects": ["closed"], "allow": "all"});
    scene.admin.post("/servers", hidden).await.ok();
    assert!(helpers().await.contains("Services: fixture.\""));
    for number in 0..30 {
        scene.gateway.add_server(&format!("service-{number:02}"), &scene.upstream).await;
    }
    let helpers = helpers().await;
    assert!(helpers.contains("service-14 and 15 more."), "{helpers}");
    let tokens = tiktoken_rs::o200k_base().unwrap().encode_ordinary(&helpers).len();
    assert!(tokens < 400, "{tokens}");
}
