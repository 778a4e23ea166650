//! What passes between a client and a provider.

use serde_json::json;

use super::{Setup, assert_error};
use crate::support::{
    api::Reply,
    provider::{PROVIDER_KEY, Turn},
};

#[tokio::test]
async fn bodies_pass_as_bytes_and_only_the_providers_key_goes_with_them() {
    let setup = Setup::start(json!({})).await;
    let asked = r#" { "z": 1.10, "model" : "scripted", "seed": 12345678901234567890123, "t": "\u00e9" }"#;
    let answered = r#"{"z": 1.10,  "choices": [{"message": {"content": "\u00e9"}}]}"#;
    setup.provider.then(Turn::Raw(200, "application/json", answered.into()));
    let reply = Reply::to(setup.request(&setup.key.secret, asked).header("x-session-id", "run-1")).await;
    assert_eq!((reply.status, &*reply.text), (200, answered));

    let sent = &setup.provider.requests()[0];
    assert_eq!((&*sent.path_and_query, &*sent.body), ("/v1/chat/completions", asked));
    assert_eq!(sent.headers["authorization"], format!("Bearer {PROVIDER_KEY}"));
    assert!(!sent.headers.contains_key("x-session-id"));
}

#[tokio::test]
async fn a_client_sees_the_usage_chunk_only_if_it_asked_for_it() {
    let setup = Setup::start(json!({})).await;
    for (given, sent, sees_usage) in [
        ("", None, false),
        (r#", "stream_options": null"#, Some(r#", "stream_options": {"include_usage":true}"#), false),
        (
            r#", "stream_options": {"include_usage": false, "x": 1.10}"#,
            Some(r#", "stream_options": {"include_usage":true,"x":1.10}"#),
            false,
        ),
        (
            r#", "stream_options": { "include_usage": true }"#,
            Some(r#", "stream_options": { "include_usage": true }"#),
            true,
        ),
    ] {
        let fields = r#""model": "scripted", "stream": true"#;
        let reply = Reply::to(setup.request(&setup.key.secret, format!("{{{fields}{given} }}"))).await;
        let expected = match sent {
            Some(sent) => format!("{{{fields}{sent} }}"),
            None => format!(r#"{{"stream_options":{{"include_usage":true}},{fields} }}"#),
        };
        assert_eq!(setup.provider.requests().pop().unwrap().body, expected);
        assert_eq!(reply.text.contains("prompt_tokens"), sees_usage, "{reply:?}");
        assert_eq!(reply.text.matches("data: ").count(), 4 + usize::from(sees_usage));
        assert!(reply.text.ends_with("data: [DONE]\n\n"));
    }
}

#[tokio::test]
async fn a_body_that_a_provider_could_read_otherwise_is_not_sent() {
    let setup = Setup::start(json!({})).await;
    for (body, code, cause) in [
        (r#"{"model":"scripted","mod\u0065l":"other"}"#, "invalid_request", "model: give this field once"),
        (r#"{"model":"scripted","Model":"other"}"#, "invalid_request", "model: give this field once"),
        (r#"{"model":"scripted","stream":false,"stream":true}"#, "invalid_request", "stream: give"),
        (r#"{"model":"scripted","stream":"yes"}"#, "invalid_request", "stream: expected"),
        ("{}", "invalid_request", "model: it is missing"),
        ("[]", "invalid_request", "a JSON object"),
        (r#"{"model":"scripted"} {}"#, "malformed_json", "trailing"),
    ] {
        assert_error(&Reply::to(setup.request(&setup.key.secret, body)).await, 400, code, cause);
    }
    assert!(setup.provider.requests().is_empty());
}

#[tokio::test]
async fn a_providers_failure_is_told_in_openais_shape_and_never_repeated() {
    let setup = Setup::start(json!({})).await;
    let own = json!({"error": {"message": "slow down", "type": "requests", "code": "rate_limit_exceeded"}});
    let failures = [
        (429, own.to_string(), 429, "rate_limit_exceeded", "slow down"),
        (401, json!({"error": {"message": PROVIDER_KEY}}).to_string(), 502, "not_sent", "api_key"),
        (404, "no route".into(), 502, "not_sent", "base_url"),
        (422, r#"{"detail":"too long"}"#.into(), 422, "provider_error", "too long"),
        (502, "<html>".into(), 502, "outcome_unknown", "HTTP 502"),
        (200, "<html>".into(), 502, "outcome_unknown", "no completion"),
    ];
    for (count, (said, body, status, code, cause)) in (1..).zip(failures) {
        setup.provider.then(Turn::Raw(said, "application/json", body));
        let reply = setup.chat(json!({})).await;
        assert_error(&reply, status, code, cause);
        assert!(!reply.text.contains(PROVIDER_KEY));
        assert_eq!(setup.provider.requests().len(), count);
    }
    setup.provider.then(Turn::Raw(
        200,
        "text/event-stream",
        "data: {\"choices\":[{}]}\n\ndata: {\"cho".into(),
    ));
    let cut = setup.chat(json!({"stream": true})).await.text;
    assert!(
        cut.starts_with("data: {\"choices\":[{}]}\n\ndata: {\"error\"") && cut.contains("outcome_unknown"),
        "{cut}"
    );
}
