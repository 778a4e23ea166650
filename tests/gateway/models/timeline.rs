//! Model requests in Activity, sessions, usage and metrics, and what is never recorded of them.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Setup, chat};
use crate::{
    privacy::files_holding,
    support::{
        api::{HTTP, Reply},
        browser::Browser,
        checks::column,
        peers,
        provider::{MODEL, PROVIDER_KEY, Turn},
        scene::labelled_call,
        upstream::{FixtureUpstream, Tool},
        wait::{until, within_deadline},
    },
};

fn pick(item: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|field| item.get(field).unwrap().clone()).collect()
}

#[tokio::test]
async fn a_session_totals_one_members_model_and_tool_steps() {
    let (setup, upstream) =
        (Setup::start(json!({})).await, FixtureUpstream::start([Tool::new("echo")]).await);
    let (gateway, admin) = (&setup.gateway, setup.gateway.admin());
    gateway.add_server("fixture", &upstream).await;
    let agent = gateway.agent().await;
    agent.select("fixture.echo").await;
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let other = gateway.model_key(json!({"member": member})).await.secret;
    let step = async |key: &str, turn, fields| {
        setup.provider.then(turn);
        assert_eq!(
            Reply::to(setup.request(key, chat(fields)).header("x-session-id", "run")).await.status,
            200
        );
    };
    step(&setup.key.secret, Turn::calls(&[("echo", "{}")]), json!({})).await;
    labelled_call(&agent, "fixture.echo", "run").await.unwrap();
    step(&setup.key.secret, Turn::says("Done").reporting(Some((30, 1))), json!({"stream": true})).await;
    step(&setup.key.secret, Turn::says("Done").reporting(None), json!({})).await;
    step(&other, Turn::says("Done").reporting(None), json!({})).await;
    setup.chat(json!({})).await.ok();

    let totals = ["model_requests", "tool_calls", "input_tokens", "output_tokens", "cost", "unreported"];
    let first = admin.get("/sessions?limit=1").await.ok();
    assert_eq!(pick(&first["items"][0], &totals), json!([1, 0, null, null, null, 1]));
    let second = admin.get(&format!("/sessions?cursor={}", first["next"].as_str().unwrap())).await.ok();
    assert_eq!(column(second["items"].as_array().unwrap(), "id"), ["run"]);
    assert_eq!(pick(&second["items"][0], &totals), json!([3, 1, 40, 6, 0.00014, 1]));

    admin.get("/sessions/run").await.assert_problem(400, "invalid_request", "member");
    let own = second["items"][0]["member"].as_str().unwrap();
    let session = admin.get(&format!("/sessions/run?member={own}")).await.ok();
    assert_eq!(column(session["steps"].as_array().unwrap(), "kind"), ["model", "model", "tool", "model"]);
    let row = ["provider", "model", "status", "input_tokens"];
    assert_eq!(pick(&session["steps"][0], &row), json!(["fixture", MODEL, "ok", null]));
    assert!(gateway.cli(&["session", "show", "run", "--member", own]).await.contains("fixture.echo"));
    let page = format!("{}/sessions/run?member={own}", gateway.url);
    Browser::signed_in(&admin).await.get(&page).await.assert_page(200, "<dd>0.000140</dd>");

    let usage = admin.get("/usage?by=model&kind=model").await.ok();
    let figures = ["key", "calls", "input_tokens", "output_tokens", "cost"];
    assert_eq!(pick(&usage["items"][0], &figures), json!([MODEL, 5, 50, 11, 0.00021]));
    let metrics =
        Reply::to(HTTP.get(format!("{}/metrics", gateway.url)).bearer_auth(&admin.token)).await.text;
    assert!(
        metrics.contains(r#"toolgate_model_tokens_total{direction="input",model="scripted"} 50"#),
        "{metrics}"
    );

    let theirs = gateway.api(&admin.issue(json!({"kind": "api", "member": member})).await.secret);
    assert_eq!(theirs.get("/sessions/run").await.ok()["model_requests"], 1);
    for (permission, kinds) in [("mcp:use", vec!["tool"]), ("model:use", vec!["model"; 5])] {
        admin
            .patch(&format!("/members/{member}"), json!({"permissions": [permission, "activity:all"]}))
            .await
            .ok();
        assert_eq!(column(&theirs.activity("").await, "kind"), kinds);
        assert_eq!(theirs.get("/usage?by=project").await.ok()["items"][0]["calls"], kinds.len());
    }
}

#[tokio::test]
async fn a_request_that_a_crash_left_open_is_unknown_and_pays_what_it_held() {
    let mut setup = Setup::start(json!({"budget": {"tokens": 1000, "period": "total"}})).await;
    let stream = setup.begin_stream().await;
    let held = setup.spending().await["reserved"].clone();
    setup.gateway.signal(Signal::KILL);
    setup.gateway.exited().await;
    setup.gateway.launch().await;
    assert_eq!(setup.chat(json!({})).await.status, 429);

    let query = format!("request_id={}", stream.headers()["x-request-id"].to_str().unwrap());
    let admin = setup.gateway.admin();
    until("the charge", async || setup.spending().await["charged"] == held).await;
    let row = pick(&admin.activity(&query).await[0], &["status", "reason", "input_tokens"]);
    assert_eq!((row, setup.provider.requests().len()), (json!(["unknown", "abandoned", null]), 1));
}

#[tokio::test]
async fn the_openai_client_works_unchanged_and_no_word_of_its_chat_is_kept() {
    const MARKER: &str = "private-marker";
    let mut setup =
        Setup::start(json!({"models": [MODEL], "budget": {"tokens": 30, "period": "total"}})).await;
    let answer = format!("It is {MARKER}");
    (0..2).for_each(|_| setup.provider.then(Turn::says(&answer)));
    let mut client = peers::python(&["openai_client.py", MARKER]);
    client
        .env("OPENAI_BASE_URL", format!("{}/v1", setup.gateway.url))
        .env("OPENAI_API_KEY", &setup.key.secret);
    let output = within_deadline("the client", client.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["said"], json!({"whole": answer, "streamed": answer, "refusal": "budget_exceeded"}));
    let rows = setup.gateway.admin().activity("session=sdk-run").await;
    assert_eq!(column(&rows, "status"), ["denied", "ok", "ok"]);
    assert_eq!(rows[2]["request_id"], printed["request_id"]);

    assert_eq!(setup.chat(json!({"model": MARKER})).await.status, 404);
    setup.provider.then(Turn::Raw(
        400,
        "application/json",
        json!({"error": {"message": MARKER}}).to_string(),
    ));
    let unlimited = setup.gateway.model_key(json!({})).await.secret;
    assert!(Reply::to(setup.request(&unlimited, chat(json!({})))).await.text.contains(MARKER));
    setup.gateway.stop().await;
    let (folder, log) = (setup.gateway.data_dir(), setup.gateway.log());
    assert!(files_holding(&folder, "sdk-run").len() >= 2 && log.contains("model request"));
    for secret in [MARKER, PROVIDER_KEY, &setup.key.secret] {
        assert_eq!((files_holding(&folder, secret), log.contains(secret)), (vec![], false), "{secret}");
    }
}

#[tokio::test]
async fn the_cli_adds_a_provider_and_follows_a_keys_spending() {
    let setup = Setup::start(json!({})).await;
    let cli = async |line: &str| setup.gateway.cli(&Vec::from_iter(line.split(' '))).await;
    assert!(
        cli(&format!("model add local {} --model org/small=0.15,0.6", setup.provider.url))
            .await
            .contains("0.15")
    );
    let issued =
        cli("token create --kind model --models org/small --budget-tokens 99 --budget-period total").await;
    let key = issued.split("OPENAI_API_KEY=").nth(1).unwrap().trim();
    Reply::to(setup.request(key, chat(json!({"model": "org/small"})))).await.ok();
    assert!(cli("model keys").await.contains("15 of 99"));
    assert!(cli("activity --kind model").await.contains("org/small"));
    assert!(cli("model update local --model other").await.contains("other"));
    cli("model remove local").await;
    assert!(!cli("model list").await.contains("local"));
}
