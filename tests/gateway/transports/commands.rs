//! Stdio servers: who may run them, what they are given, and that none is left behind.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use tempfile::TempDir;

use super::*;
use crate::support::wait::until;

/// A gateway with the server `unruly`, and the folder in which that keeps its notes.
async fn unruly() -> (TestGateway, TempDir) {
    let gateway = TestGateway::start_with(&["--allow-commands", "--max-result-bytes", "100000"]).await;
    let folder = tempfile::tempdir().unwrap();
    let script = format!("{}/unruly_server.js", peers::FOLDER);
    let server =
        json!({"command": "node", "args": [script], "env": {"KEY": "given-secret"}, "cwd": folder.path()});
    add(&gateway, "unruly", server).await;
    gateway.admin().post("/servers/unruly/refresh", json!({})).await.ok();
    (gateway, folder)
}

fn notes(folder: &TempDir, file: &str) -> String {
    fs::read_to_string(folder.path().join(file)).unwrap_or_default()
}

/// How many of the servers and forks that were ever started are still running.
fn running(folder: &TempDir) -> usize {
    let ids = notes(folder, "starts").split_whitespace().collect::<Vec<_>>().join(",");
    let states = Command::new("ps").args(["-o", "stat=", "-p", &ids]).output().unwrap().stdout;
    String::from_utf8(states).unwrap().lines().filter(|state| !state.trim().starts_with('Z')).count()
}

#[tokio::test]
async fn only_the_operator_can_permit_commands() {
    let (mut gateway, folder) = unruly().await;
    gateway.flags.clear();
    gateway.restart().await;
    let starts = notes(&folder, "starts");
    let refused =
        gateway.admin().post("/servers", json!({"name": "more", "command": "true", "projects": "all"})).await;
    let kept = gateway.admin().post("/servers/unruly/refresh", json!({})).await;
    for reply in [refused, kept] {
        assert!(reply.status >= 400 && reply.text.contains("--allow-commands"), "{reply:?}");
    }
    assert_eq!(notes(&folder, "starts"), starts);
}

#[tokio::test]
async fn a_command_gets_its_own_variables_and_a_path_and_nothing_of_it_is_logged() {
    let (gateway, _folder) = unruly().await;
    let seen: Value = text_of(&gateway, "unruly.env", json!({})).await.as_str().unwrap().parse().unwrap();
    assert_eq!(seen, json!({"KEY": "given-secret", "PATH": std::env::var("PATH").unwrap()}));
    let shown = gateway.log() + &gateway.admin().get("/servers/unruly").await.text;
    for private in ["given-secret", "unruly_server", "standard error", "Starting up"] {
        assert!(!shown.contains(private), "{private}");
    }
    let moved = gateway.admin().patch("/servers/unruly", json!({"command": "true"})).await;
    assert!(moved.text.contains("give env again"), "{moved:?}");
}

#[tokio::test]
async fn a_crash_or_a_line_over_the_limit_leaves_its_call_unknown_and_the_server_is_started_again() {
    for (tool, cause) in [("crash", "exit status: 3"), ("flood", "limit of 100000 bytes")] {
        let (gateway, folder) = unruly().await;
        let starts = notes(&folder, "starts").lines().count();
        let told = text_of(&gateway, &format!("unruly.{tool}"), json!({})).await.to_string();
        assert!(told.contains("outcome_unknown") && told.contains(cause), "{told}");
        until("a restart", async || notes(&folder, "starts").lines().count() == starts + 1).await;
        text_of(&gateway, "unruly.env", json!({})).await;
        assert_eq!(notes(&folder, "calls"), format!("{tool}\nenv\n"));
        until("the old processes to end", async || running(&folder) == 2).await;
    }
}

#[tokio::test]
async fn a_command_that_keeps_failing_is_started_ever_more_slowly_however_often_it_is_wanted() {
    let (gateway, folder, began) = (gateway().await, tempfile::tempdir().unwrap(), Instant::now());
    // It reads the first request, since a command that is gone before that is not tried in the other era.
    let server = json!({"command": ["sh", "-c", "echo >> starts; read x; exit 1"], "cwd": folder.path()});
    add(&gateway, "failing", server).await;
    // An attempt starts it twice at most, once for each era. So this takes six, and their pauses.
    until("eleven starts", async || {
        gateway.admin().post("/servers/failing/refresh", json!({})).await;
        notes(&folder, "starts").lines().count() > 10
    })
    .await;
    assert!(began.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800 + 1600));
}

#[tokio::test]
async fn nothing_is_left_when_the_server_is_removed_or_the_gateway_ends() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let (gateway, folder) = unruly().await;
        assert!(running(&folder) >= 2);
        match signal {
            Some(signal) => gateway.signal(signal),
            None => drop(gateway.admin().delete("/servers/unruly").await.ok()),
        }
        until("every process to end", async || running(&folder) == 0).await;
    }
}

#[tokio::test]
async fn a_command_that_cannot_serve_says_why() {
    let gateway = gateway().await;
    for (name, command, words) in [
        ("absent", json!("/no/such/program"), "not found"),
        ("brief", json!(["sh", "-c", "read x; exit 7"]), "exit status: 7"),
    ] {
        let added = add(&gateway, name, json!({"command": command})).await;
        assert!(added["error"].to_string().contains(words), "{added}");
    }
}
