//! Rate limits.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{scene::Scene, upstream::Tool, wait::until};

#[tokio::test]
async fn each_kind_of_limit_counts_what_it_says() {
    let scene = Scene::of([Tool::new("echo"), Tool::new("other")]).await;
    scene.gateway.add_server("second", &scene.upstream).await;
    let (first, second_token) =
        (scene.agent.at("/tools").await, scene.gateway.agent().await.at("/tools").await);
    let other_member = scene.person("member").await.agent.at("/tools").await;
    let calls = [
        (&first, "fixture__echo"),
        (&first, "fixture__other"),
        (&first, "second__echo"),
        (&second_token, "fixture__echo"),
        (&other_member, "fixture__echo"),
    ];
    for (per, passing) in [("member", "y---y"), ("token", "y--yy"), ("server", "y-y--"), ("action", "yyy--")]
    {
        scene.set_rule("limit", json!({"rate_limit": {"calls": 1, "seconds": 600, "per": per}})).await.ok();
        for ((agent, tool), passes) in calls.iter().zip(passing.chars()) {
            let expected = if passes == 'y' { "ok" } else { "rate_limited" };
            assert_eq!(agent.helper(tool, json!({})).await.verdict(), expected, "{per} {tool}");
        }
    }
}

#[tokio::test]
async fn a_limit_is_exact_in_a_burst_and_refused_calls_use_up_no_other() {
    let scene = Scene::start().await;
    let limit = |calls, seconds| json!({"rate_limit": {"calls": calls, "seconds": seconds, "per": "member"}});
    scene.set_rule("wide", limit(7, 3600)).await.ok();
    scene.set_rule("narrow", limit(5, 600)).await.ok();
    join_all((0..20).map(|_| scene.echo())).await;
    assert_eq!(scene.upstream.calls().len(), 5);
    let refused = scene.agent.execute("fixture.echo", json!({})).await;
    refused
        .assert_refusal("rate_limited", "narrow limits calls to 5 in 600 s. Nothing was sent. Try again in ");
    assert_eq!(scene.outcome(&refused).await, "rate_limited denied rate_limited");

    scene.set_rule("narrow", limit(1, 1)).await.ok();
    until("the window to move on", async || scene.echo().await == "ok" && scene.upstream.calls().len() == 7)
        .await;
    scene.agent.execute("fixture.echo", json!({})).await.assert_refusal("rate_limited", "rule wide");
}
