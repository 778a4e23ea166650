//! The whole life of an account, against an independent authorization server.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::add;
use crate::support::{
    api::{HTTP, Reply},
    peers::node,
    scene::Scene,
    wait::{until, within_deadline},
};

#[tokio::test]
async fn an_account_is_registered_connected_rotated_and_revoked() {
    let mut process = node(&["oidc_provider.js"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let base = within_deadline("oidc-provider", lines.next_line()).await.unwrap().unwrap();
    let seen = async || -> Value { Reply::to(HTTP.get(format!("{base}/seen"))).await.ok() };
    let mut scene = Scene::of([]).await;
    add(&scene, &format!("{base}/mcp"), json!({"auth": {"type": "personal"}})).await;
    scene.admin.connect_by_oauth().await;
    scene.agent.select("own.whoami").await;

    // It ends the grant if a refresh token is used twice, so each round needs the last one's token.
    for round in 1..=2 {
        until("a rotation", async || {
            assert_eq!(scene.agent.execute("own.whoami", json!({})).await.text_block()["user"], "member");
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            seen().await["refresh_token.consumed"].as_u64() >= Some(round)
        })
        .await;
        scene.gateway.restart().await;
    }
    assert!(seen().await["grant.revoked"].is_null());

    scene.admin.delete("/servers/own/account").await.ok();
    until("the revocation", async || seen().await["grant.revoked"] == 1).await;
    scene.admin.connect_by_oauth().await;
    scene.succeed(&scene.agent, "own.whoami").await;
    assert_eq!(seen().await["registration_create.success"], 1);
}
