//! Refreshing before a call, and after a refusal.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use super::connected;

/// A token that lasts this long is due for a refresh after half of it.
pub const LIFE: u64 = 4;

pub async fn until_due() {
    tokio::time::sleep(Duration::from_secs(LIFE / 2)).await;
}

#[tokio::test]
async fn fifty_calls_share_one_refresh_whose_token_outlasts_a_crash() {
    let (mut scene, provider) = connected(Some(LIFE)).await;
    provider.state().expires_in = Some(3600);
    until_due().await;
    let replies = join_all((0..50).map(|_| scene.agent.execute("own.whoami", json!({})))).await;
    assert!(replies.iter().all(|reply| reply.verdict() == "ok"), "{replies:?}");
    assert_eq!(provider.count("tools/call"), 50);
    assert_eq!(provider.state().refreshes, 1);

    scene.gateway.signal(rustix::process::Signal::KILL);
    scene.gateway.exited().await;
    scene.gateway.launch().await;
    provider.state().credentials.clear();
    assert_eq!(scene.agent.execute("own.whoami", json!({})).await.verdict(), "not_sent");
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");
}

#[tokio::test]
async fn a_token_with_no_stated_life_is_used_until_it_is_refused_and_the_call_is_not_resent() {
    let (scene, provider) = connected(None).await;
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");
    assert_eq!(provider.state().refreshes, 0);

    provider.state().credentials.clear();
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "not_sent not_sent credential_refused");
    assert_eq!(provider.count("tools/call"), 2);
    assert_eq!(provider.state().refreshes, 1);
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");
}

#[tokio::test]
async fn an_outage_at_the_provider_costs_no_account() {
    let (scene, provider) = connected(Some(LIFE)).await;
    provider.state().token_endpoint_is_down = true;
    until_due().await;
    until_due().await;
    scene.agent.execute("own.whoami", json!({})).await.assert_refusal("not_sent", "HTTP 503");
    provider.state().token_endpoint_is_down = false;
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");
}
