//! Budgets hold, whatever the client, the provider or the gateway does.

use std::fs;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Setup, assert_error, chat};
use crate::support::{provider::Turn, wait::until};

#[tokio::test]
async fn spending_survives_a_kill_and_the_loss_of_its_checkpoint() {
    let mut setup = Setup::start(json!({"budget": {"cost": 0.0002, "period": "total"}})).await;
    assert_error(&setup.chat(json!({"model": "unpriced"})).await, 403, "forbidden", "no prices");
    for _ in 0..3 {
        setup.chat(json!({})).await.ok();
    }
    let refused = setup.chat(json!({})).await;
    assert_error(&refused, 429, "budget_exceeded", "spent its budget");
    assert_eq!(refused.header("x-should-retry"), "false");

    let checkpoint = setup.gateway.data_dir().join("spending.json");
    // One denial, three starts and three endings, and another denial.
    until("a checkpoint", async || {
        fs::read_to_string(&checkpoint).is_ok_and(|text| text.contains(r#""position":8"#))
    })
    .await;
    for unread in [0, 9] {
        setup.gateway.signal(Signal::KILL);
        setup.gateway.exited().await;
        if unread > 0 {
            fs::remove_file(&checkpoint).unwrap();
        }
        setup.gateway.launch().await;
        let log = setup.gateway.log();
        assert!(
            log.rsplit("spending resumes").next().unwrap().starts_with(&format!(" unread={unread}\n")),
            "{log}"
        );
        assert_eq!(setup.chat(json!({})).await.status, 429);
        assert_eq!(setup.spending().await["charged"], json!({"tokens": 45, "cost": 0.00021}));
        setup.gateway.admin().activity("").await;
    }
}

#[tokio::test]
async fn concurrent_requests_pass_a_budget_by_less_than_one_request() {
    const BUDGET: usize = 1000;
    let setup = Setup::start(json!({"budget": {"tokens": BUDGET, "period": "total"}})).await;
    let fields = json!({"max_tokens": 200, "stream": true});
    let input = chat(fields.clone()).to_string().len();
    (0..32).for_each(|_| setup.provider.then(Turn::says("Hello there").reporting(Some((input as u64, 200)))));
    setup.provider.hold(true);
    let burst = (0..32).map(|_| setup.request(&setup.key.secret, chat(fields.clone())).send());
    let replies = join_all(burst).await;
    setup.provider.hold(false);

    let mut passed = 0;
    for reply in replies {
        let text = reply.unwrap().text().await.unwrap();
        assert!(text.ends_with("[DONE]\n\n") || text.contains("budget_reserved"), "{text}");
        passed += usize::from(text.contains("[DONE]"));
    }
    let each = input + 200;
    assert_eq!((passed, setup.provider.requests().len()), (BUDGET.div_ceil(each), passed));
    assert_eq!(setup.spending().await["charged"]["tokens"], passed * each);
}

#[tokio::test]
async fn a_client_that_hangs_up_is_charged_what_the_provider_reports() {
    let setup = Setup::start(json!({"budget": {"tokens": 100_000, "period": "total"}})).await;
    drop(setup.begin_stream().await);
    let whole = tokio::spawn(setup.request(&setup.key.secret, chat(json!({}))).send());
    setup.provider.wait_for(2).await;
    whole.abort();
    assert!(whole.await.unwrap_err().is_cancelled());
    assert_ne!(setup.spending().await["reserved"]["tokens"], 0);
    setup.provider.hold(false);
    until("the usage", async || setup.spending().await["charged"]["tokens"] == 30).await;
    assert_eq!(setup.spending().await["reserved"]["tokens"], 0);
}

#[tokio::test]
async fn unreported_usage_is_charged_at_its_upper_bound_and_a_refusal_is_free() {
    let setup = Setup::start(json!({"budget": {"tokens": 100_000, "period": "total"}})).await;
    let bytes = |fields: &Value| chat(fields.clone()).to_string().len();
    let mut due = 0;
    for (fields, turn, output) in [
        (json!({}), Turn::says("Hi").reporting(None), 4096),
        (json!({"max_tokens": 50, "n": 2}), Turn::says("Hi").reporting(Some((0, 0))), 100),
        (json!({"max_tokens": 1, "stream": true}), Turn::says(&"x".repeat(700)).reporting(None), 700),
    ] {
        due += bytes(&fields) + output;
        setup.provider.then(turn);
        assert_eq!(setup.chat(fields).await.status, 200);
        assert_eq!(setup.spending().await["charged"]["tokens"], due);
    }
    setup.provider.then(Turn::Raw(400, "application/json", r#"{"error":{}}"#.into()));
    assert_eq!(setup.chat(json!({})).await.status, 400);
    assert_eq!(setup.spending().await["charged"]["tokens"], due);
}
