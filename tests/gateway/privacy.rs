//! Payloads, credentials and names reach neither the data folder nor the program's log.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::{
    agent::Agent,
    gateway::TestGateway,
    scene::labelled_call,
    upstream::{Behaviour, FixtureUpstream, Tool},
};

/// It is a valid name too, so that no check of names is what keeps it out.
const MARKER: &str = "private-marker";
/// A correlation id is the one text of a caller's that is recorded.
const RECORDED: &str = "public-marker";

pub fn files_holding(path: &Path, text: &str) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|entry| files_holding(&entry.unwrap().path(), text))
            .collect();
    }
    // A running server may remove a file after it was listed.
    let holds = fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
    holds.then(|| path.display().to_string()).into_iter().collect()
}

fn assert_absent(gateway: &TestGateway, secrets: &[&str]) {
    let (folder, log) = (gateway.data_dir(), gateway.log());
    let found = files_holding(&folder, RECORDED);
    for place in ["TOOLGATE_ACTIVITY", "activity.db"] {
        assert!(found.iter().any(|file| file.contains(place)), "the scan misses {place}: {found:?}");
    }
    assert!(log.contains("DEBUG") && log.contains("fixture.echo"), "the log is not verbose");
    for secret in secrets {
        assert_eq!(files_holding(&folder, secret), [""; 0], "{secret}");
        assert!(!log.contains(secret), "{secret} is in the program's log");
    }
}

fn tools() -> [Tool; 6] {
    let strict = json!({"name": "strict", "inputSchema": {"type": "object", "additionalProperties": false}});
    [
        Tool::new("echo"),
        Tool::defined(strict),
        Tool::new("fails").does(Behaviour::tool_error(MARKER)),
        Tool::new("rejects").does(Behaviour::RpcError { code: -32000, message: MARKER.into() }),
        Tool::new("breaks").does(Behaviour::http(500, "text/plain", MARKER)),
        Tool::new("babbles").does(Behaviour::http(200, "application/json", &json!(MARKER).to_string())),
    ]
}

#[tokio::test]
async fn nothing_private_is_written_anywhere() {
    let upstream = FixtureUpstream::start(tools()).await;
    let mut gateway = TestGateway::start().await;
    let admin = gateway.admin();
    let server = json!({
        "name": "fixture", "url": format!("{}/{MARKER}?key={MARKER}", upstream.url()), "description": MARKER,
        "auth": {"type": "shared", "token": MARKER, "headers": {"x-key": MARKER}}, "projects": "all", "allow": "all",
    });
    admin.post("/servers", server).await.ok();
    let member = admin.add_member(json!({"name": MARKER, "email": format!("{MARKER}@example.com")})).await;
    let token = admin.issue(json!({"kind": "mcp", "member": member, "name": MARKER})).await;
    let agent = Agent::connect(&gateway.url, &token.secret).await;

    agent.search(json!({"query": MARKER})).await;
    for (tool, verdict) in [
        ("echo", "ok"),
        ("strict", "invalid_arguments"),
        ("fails", "error"),
        ("rejects", "upstream_error"),
        ("breaks", "outcome_unknown"),
        ("babbles", "outcome_unknown"),
    ] {
        let action = format!("fixture.{tool}");
        agent.select(&action).await;
        assert_eq!(agent.execute(&action, json!({MARKER: MARKER})).await.verdict(), verdict, "{tool}");
    }
    let sent = &upstream.calls()[0];
    assert!(
        sent.body.contains(MARKER) && sent.path_and_query.contains(MARKER) && sent.headers["x-key"] == MARKER
    );
    for invented in [MARKER.into(), format!("fixture.{MARKER}"), format!("{MARKER}.echo")] {
        assert_eq!(agent.execute(&invented, json!({})).await.verdict(), "search_required");
    }
    assert_eq!(gateway.api(MARKER).get("/me").await.status, 401);
    labelled_call(&agent, "fixture.echo", RECORDED).await.unwrap();

    upstream.configure(|settings| settings.listing_error = Some(MARKER));
    assert_eq!(admin.post("/servers/fixture/refresh", json!({})).await.status, 502);
    upstream.stop().await;
    assert_eq!(admin.post("/servers/fixture/refresh", json!({})).await.status, 502);
    assert_eq!(agent.execute("fixture.echo", json!({})).await.verdict(), "not_sent");

    assert_eq!(admin.activity("").await.len(), 11);
    assert_absent(&gateway, &[MARKER, &token.secret]);
    gateway.restart().await;
    gateway.stop().await;
    assert_absent(&gateway, &[MARKER, &token.secret]);
    assert!(!gateway.log().contains(&admin.token));
}
