//! The first admin's token, and the way back in when it is gone.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::gateway::TestGateway;

const CHOSEN: &str = "a-chosen-token-of-32-characters!";

fn with_chosen_token(token: &str) -> TestGateway {
    let mut gateway = TestGateway::prepare(&[]);
    gateway.variables.push(("TOOLGATE_ADMIN_TOKEN".into(), token.into()));
    gateway
}

#[tokio::test]
async fn a_generated_token_is_private_and_outlasts_a_restart() {
    let mut gateway = TestGateway::start().await;
    let mode = fs::metadata(gateway.data_dir().join("admin-token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let token = gateway.admin().token;
    gateway.restart().await;
    assert_eq!(gateway.admin().token, token);
    assert_eq!(gateway.admin().get("/me").await.ok()["role"], "admin");
}

#[tokio::test]
async fn a_chosen_token_is_not_stored_and_once_revoked_is_replaced_by_a_new_one() {
    let mut gateway = with_chosen_token(CHOSEN);
    gateway.launch().await;
    assert!(!gateway.data_dir().join("admin-token").exists());
    let chosen = gateway.api(CHOSEN);
    let token = chosen.get("/tokens").await.ok()["items"][0].take();
    gateway.cli(&["token", "revoke", token["id"].as_str().unwrap()]).await;

    gateway.restart().await;

    chosen.get("/me").await.assert_problem(401, "unauthorized", "revoked");
    assert_eq!(gateway.admin().get("/me").await.ok()["id"], token["member"]);
    assert!(gateway.cli(&["member", "show"]).await.contains("admin"));
}

#[tokio::test]
async fn a_short_token_stops_the_start_before_anything_is_written() {
    let gateway = with_chosen_token(&CHOSEN[1..]);
    let output = gateway.run(&["serve", "--listen", "127.0.0.1:0"]).await;
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("32 or more"));
    assert!(!gateway.data_dir().exists());
}
