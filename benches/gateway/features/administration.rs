//! The API, the command line, the console and the audit commands.

use anyhow::Result;
use serde_json::json;

use super::Trial;
use crate::{
    organization::{ACTION, Organization},
    support::browser::Browser,
};

const OK: &str = "status: 20";

pub async fn measure(
    trial: &mut Trial,
    Organization { gateway, member_id, .. }: &Organization,
) -> Result<()> {
    let admin = gateway.admin();
    let fill = |text: &str| text.replace("ACTION", ACTION).replace("MEMBER", member_id);
    for path in [
        "/members",
        "/tokens",
        "/projects",
        "/servers",
        "/servers/made-up-0/tools",
        "/access?action=ACTION",
        "/access?member=MEMBER",
        "/activity",
        "/activity.csv",
        "/usage?by=action",
        "/sessions",
        "/audit/history?member=MEMBER",
    ] {
        trial.time(&format!("`GET {path}`"), OK, async |_| admin.get(&fill(path)).await).await?;
    }
    let member = async |number| admin.post("/members", json!({"name": format!("new-{number}")})).await;
    trial.time("`POST /members`", OK, member).await?;
    trial
        .time("`POST /tokens`", OK, async |_| {
            admin.post("/tokens", json!({"kind": "mcp", "name": "new"})).await
        })
        .await?;
    let allow =
        |number: usize| json!({"allow": if number.is_multiple_of(2) { json!([]) } else { json!("all") }});
    trial
        .time("`PATCH /servers/NAME`", OK, async |number| {
            admin.patch("/servers/made-up-1", allow(number)).await
        })
        .await?;
    let refresh = async |_| admin.post("/servers/made-up-0/refresh", json!({})).await;
    trial.time("`POST /servers/NAME/refresh`", OK, refresh).await?;

    let browser = Browser::signed_in(&admin).await;
    for path in
        ["/", "/servers", "/activity", "/sessions", "/audit", "/audit/history", "/settings", "/playground"]
    {
        trial
            .time(&format!("Console `{path}`"), OK, async |_| {
                browser.get(&format!("{}{path}", gateway.url)).await
            })
            .await?;
    }

    for (command, expected) in [
        ("server list", "made-up-0"),
        ("member list", "member-0"),
        ("token list", "member-0"),
        ("activity", "made-up-0"),
        ("usage --by member", "member-0"),
        ("access --action ACTION", "member-0"),
        ("access --member member-0", "made-up-0"),
        ("server remove made-up-0 --dry-run", "made-up-0"),
        ("audit history --member member-0", "member"),
        ("audit export", "call.started"),
        ("audit verify --json", "replayed"),
        ("audit replay --json", "activity"),
    ] {
        let line = fill(command);
        let words: Vec<_> = line.split(' ').collect();
        trial.time(&format!("`toolgate {command}`"), expected, async |_| gateway.cli(&words).await).await?;
    }
    Ok(())
}
