//! When an account's upstream session opens and closes, and what ends the account.

use serde_json::json;
use toolgate_events::ControlEvent;

use super::{Kind, Provider, connected, scene_with};
use crate::support::wait::until;

#[tokio::test]
async fn a_session_opens_on_use_and_closes_when_idle() {
    let provider = Provider::start(Kind::Notion).await;
    let mut scene = scene_with(&provider, &["--account-idle-timeout", "300ms"]).await;
    scene.admin.paste(provider.token_for("one")).await.ok();
    scene.succeed(&scene.agent, "own.whoami").await;
    until("the sessions to close", async || provider.state().sessions.is_empty()).await;

    scene.gateway.stop().await;
    provider.state().requests.clear();
    scene.gateway.launch().await;
    assert_eq!(scene.echo().await, "ok");
    assert_eq!(provider.state().requests, [""; 0]);
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "ok ok");
}

#[tokio::test]
async fn whatever_ends_an_account_revokes_it_and_erases_its_secret() {
    let (scene, provider) = connected(None).await;
    let revoked = async |count| until("a revocation", async || provider.state().revoked.len() == count).await;
    let member = scene.person("member").await;
    member.api.connect_by_oauth().await;

    scene.gateway.cli(&["account", "disconnect", "own"]).await;
    assert_eq!(scene.attempt(&scene.agent, "own.whoami").await, "connect_required denied account_missing");
    revoked(1).await;
    scene.admin.delete(&format!("/members/{}", member.id)).await.ok();
    revoked(2).await;

    scene.admin.connect_by_oauth().await;
    scene.admin.patch("/servers/own", json!({"url": provider.url() + "?same-origin"})).await.ok();
    scene.succeed(&scene.agent, "own.whoami").await;
    let other = Provider::start(Kind::Notion).await;
    scene.admin.patch("/servers/own", json!({"url": other.url(), "auth": {"type": "personal"}})).await.ok();
    assert_eq!(scene.admin.account("status").await, "not_connected");
    revoked(3).await;
    assert_eq!(other.state().requests, [""; 0]);

    scene.admin.connect_by_oauth().await;
    scene.admin.delete("/servers/own").await.ok();
    until("the last revocation", async || other.state().revoked == ["user-1"]).await;

    let streams = scene.gateway.streams().await;
    let credentials =
        streams.events::<ControlEvent>().await.into_iter().filter_map(|recorded| match recorded.event.data {
            ControlEvent::AccountConnected(connected) => Some(connected.credential.to_string()),
            _ => None,
        });
    let (credentials, kept): (Vec<_>, _) = (credentials.collect(), streams.vault_subjects().await.concat());
    assert_eq!(credentials.len(), 4);
    assert!(!kept.is_empty() && !credentials.iter().any(|id| kept.contains(id)));
    let log = format!("{:?}{}", streams.events::<ControlEvent>().await, scene.gateway.log());
    assert!(!log.contains("access-") && !log.contains("refresh-"));
}
