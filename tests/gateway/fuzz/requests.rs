//! JSON-RPC messages, cookies and the console's queries.

use std::collections::HashMap;

use reqwest::{Method, header::HeaderValue};
use serde_json::{Value, json, value::RawValue};

use super::Fuzz;
use crate::support::{
    agent::{execution, message, tool_call},
    api::{HTTP, Reply},
    browser::Browser,
    scene::Scene,
};

type Fields<'a> = HashMap<String, &'a RawValue>;

/// The body's messages, if each is an object.
fn messages(body: &[u8]) -> Option<Vec<Fields<'_>>> {
    serde_json::from_slice(body).map(|one| vec![one]).or_else(|_| serde_json::from_slice(body)).ok()
}

#[tokio::test]
async fn only_json_rpc_is_answered_and_each_answer_has_its_requests_id() {
    let (scene, mut fuzz) = (Scene::start().await, Fuzz::new(200));
    while fuzz.goes_on() {
        let samples = [
            &*execution("fixture.echo", format!(r#"{{"a":{}}}"#, fuzz.json(2))),
            &tool_call("search_tools", json!({"query": "echo"})),
            &message("tools/list", json!({"_meta": {"progressToken": 1, "traceparent": "00"}})),
            r#"[{"jsonrpc":"2.0","id":"a\"","method":"ping"}, {"jsonrpc":"2.0","id":-1.50,"method":"x"}]"#,
            r#"[["2.0",1,"ping",null,null,null]]"#,
            r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#,
            r#"{"jsonrpc":"2.0","id":7,"result":{}}"#,
        ];
        let body = fuzz.bytes(&samples);
        let request = scene.agent.request(Method::POST).header("accept", "application/json");
        let reply = Reply::to(request.body(body.clone())).await;
        if !fuzz.accepted(reply.status != 400) {
            assert!(reply.json()["error"]["code"].is_i64(), "{reply:?}");
            continue;
        }
        let sent = messages(&body).expect("what was accepted is made of objects");
        assert!(sent.iter().all(|one| serde_json::from_str::<Value>(one["jsonrpc"].get()).unwrap() == "2.0"));
        let is_request = |one: &&Fields| one.get("method").is_some_and(|name| name.get() != "null");
        let asked =
            Vec::from_iter(sent.iter().filter(is_request).filter_map(|one| Some(one.get("id")?.get())));
        assert_eq!(reply.status, if asked.is_empty() { 202 } else { 200 }, "{reply:?}");
        let answers = messages(reply.text.as_bytes()).unwrap_or_default();
        assert_eq!(Vec::from_iter(answers.iter().map(|one| one["id"].get())), asked, "{reply:?}");
        assert!(answers.iter().all(|one| one.contains_key("result") != one.contains_key("error")));
    }
    assert!(!scene.gateway.log().contains("panicked"));
}

#[tokio::test]
async fn only_the_whole_cookie_signs_a_browser_in() {
    let (scene, mut fuzz) = (Scene::of([]).await, Fuzz::new(100));
    let cookie = format!("toolgate={}", Browser::signed_in(&scene.admin).await.cookies.lock()["toolgate"]);
    while fuzz.goes_on() {
        let line = fuzz.bytes(&[&format!("toolgate=old; other=\"é=\";{cookie} ; x{cookie}"), &cookie]);
        let Some(header) = HeaderValue::from_bytes(&line).ok().filter(|_| line.len() < 8000) else {
            continue;
        };
        let reply = Reply::to(HTTP.get(&scene.gateway.url).header("cookie", header)).await;
        let is_there = String::from_utf8_lossy(&line).split(';').any(|part| part.trim() == cookie);
        assert_eq!(reply.status, if fuzz.accepted(is_there) { 200 } else { 401 });
    }
}

#[tokio::test]
async fn no_query_breaks_a_page_or_becomes_markup() {
    let (scene, mut fuzz) = (Scene::start().await, Fuzz::new(150));
    scene.echo().await;
    let browser = Browser::signed_in(&scene.admin).await;
    let pages = [
        ("activity", "days=7&since=2020-01-02T09:00&until=9999-12-31T23:59&cursor=9&session=a&x=\"><mark>"),
        ("activity", "action=fixture.\"><mark>&status=ok&kind=tool"),
        ("audit", "at=2020-01-02T09:00&q=\"><mark>&page=2"),
        ("audit/access", "action=fixture.echo&at=3&server=\"><mark>"),
        ("audit/history", "before=18446744073709551615&server=fixture&project=\"><mark>"),
        ("servers/fixture", "q=\"><mark>&only=held&page=18446744073709551615"),
        ("sessions/a", "cursor=9223372036854775807"),
        ("playground", "query=echo+\"><mark>"),
        ("settings", "project=\"><mark>&q=a"),
    ];
    while fuzz.goes_on() {
        let (path, query) = fuzz.pick(&pages);
        let page = browser.get(&format!("{}/{path}?{:.2000}", scene.gateway.url, fuzz.text(&[query]))).await;
        fuzz.accepted(page.status == 200);
        assert!(page.status < 500 && !page.text.contains("<mark>"), "{path}: {page:?}");
    }
}
