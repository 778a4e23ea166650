//! Metrics and traces.

use axum::{Json, Router, http::HeaderMap, routing::post};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};

use crate::support::{
    agent::{execution, message},
    api::{HTTP, Reply},
    gateway::TestGateway,
    nats::SharedNats,
    scene::Scene,
    wait::{until, within_deadline},
};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

async fn scrape(scene: &Scene, token: &str) -> Reply {
    Reply::to(HTTP.get(format!("{}/metrics", scene.gateway.url)).bearer_auth(token)).await
}

async fn until_shown(scene: &Scene, lines: &[&str]) {
    for line in lines {
        let shown =
            async || scrape(scene, &scene.admin.token).await.text.contains(&format!("\ntoolgate_{line}\n"));
        until(line, shown).await;
    }
}

async fn call_below(scene: &Scene, parent: &str) -> Reply {
    let request = scene.agent.request(Method::POST).header("traceparent", parent);
    Reply::to(request.body(execution("fixture.echo", json!({"text": "private words"})))).await
}

#[tokio::test]
async fn metrics_count_calls_and_outages_for_those_who_may_see_every_server() {
    let mut nats = SharedNats::start().await;
    let scene = Scene::around(TestGateway::start_with(&["--nats-url", &nats.url()]).await).await;
    let (member, auditor) = (scene.person("member").await, scene.person("auditor").await);
    for (token, status) in
        [("", 401), (&*scene.agent.token, 401), (&member.api.token, 403), (&auditor.api.token, 200)]
    {
        assert_eq!(scrape(&scene, token).await.status, status);
    }
    scene.echo().await;
    scene.agent.execute("invented.name", json!({})).await;
    let lines = [
        r#"calls_total{server="fixture",status="ok"} 1"#,
        r#"calls_total{server="",status="denied"} 1"#,
        r#"call_duration_seconds_count{server="fixture"} 1"#,
        "append_duration_seconds_count 1",
        r#"projection_lag_events{projection="activity"} 0"#,
        r#"upstream_up{server="fixture"} 1"#,
        "log_up 1",
    ];
    until_shown(&scene, &lines).await;

    scene.upstream.stop().await;
    scene.refresh().await;
    until_shown(&scene, &[r#"upstream_up{server="fixture"} 0"#]).await;
    scene.admin.delete("/servers/fixture").await.ok();
    assert!(!scrape(&scene, &scene.admin.token).await.text.contains("fixture"));

    nats.kill().await;
    until_shown(&scene, &["log_up 0"]).await;
    assert_eq!(scene.echo().await, "not_sent");
    until_shown(&scene, &["log_refusals_total 1"]).await;
}

#[tokio::test]
async fn a_call_becomes_a_span_between_the_callers_and_the_upstreams() {
    let (sender, mut exports) = mpsc::unbounded_channel();
    let collect =
        async move |headers: HeaderMap, Json(body): Json<Value>| sender.send((headers, body)).unwrap();
    let collector = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut gateway = TestGateway::prepare(&[]);
    gateway.variables.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("http://{}", collector.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_HEADERS".into(), "x-key=a%20b".into()),
        ("OTEL_BSP_SCHEDULE_DELAY".into(), "600000".into()),
    ]);
    tokio::spawn(axum::serve(collector, Router::new().route("/v1/traces", post(collect))).into_future());
    gateway.launch().await;
    let mut scene = Scene::around(gateway).await;

    let first = call_below(&scene, &format!("00-{TRACE}-00000000000000aa-01")).await;
    let meta = json!({"traceparent": format!("00-{TRACE}-00000000000000bb-01")});
    let params = json!({"name": "execute_tool", "arguments": {"name": "fixture.echo", "arguments": {}}, "_meta": meta});
    scene.agent.send(message("tools/call", params)).await;
    call_below(&scene, "malformed").await;
    call_below(&scene, &format!("00-{TRACE}-00000000000000cc-00")).await;
    scene.gateway.stop().await;

    let (headers, export) = within_deadline("the spans", exports.recv()).await.unwrap();
    assert_eq!(headers["x-key"], "a b");
    let spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
    let parents =
        Value::from_iter(spans.iter().map(|span| json!([span["traceId"] == TRACE, span["parentSpanId"]])));
    assert_eq!(parents, json!([[true, "00000000000000aa"], [true, "00000000000000bb"], [false, ""]]));
    assert_eq!(spans[0]["name"], "tools/call fixture.echo");
    assert!(
        spans[0].to_string().contains(first.header("x-request-id"))
            && !export.to_string().contains("private")
    );

    let (calls, own) =
        (scene.upstream.calls(), format!("00-{TRACE}-{}-01", spans[0]["spanId"].as_str().unwrap()));
    assert_eq!(calls[0].headers["traceparent"], own);
    assert_eq!(serde_json::from_str::<Value>(&calls[0].body).unwrap()["params"]["_meta"]["traceparent"], own);
    assert!(calls[3].headers["traceparent"].to_str().unwrap().ends_with("-00"));
}

#[tokio::test]
async fn without_a_collector_nothing_is_passed_upstream() {
    let scene = Scene::start().await;
    call_below(&scene, &format!("00-{TRACE}-00000000000000aa-01")).await;
    let call = &scene.upstream.calls()[0];
    assert!(!call.headers.contains_key("traceparent") && !call.body.contains("traceparent"));
}
