//! Times Activity, usage and the console, as an admin and as an ordinary member.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::{
    common::statistics::percentile,
    organization::{ACTION, Organization},
    support::browser::Browser,
};

const REQUESTS: usize = 20;

/// With no `/api/v1`, a path is the console's.
const FOR_ALL: &[&str] = &[
    "/api/v1/activity",
    "/api/v1/activity?status=error",
    "/api/v1/activity?status=unknown",
    "/api/v1/activity?kind=model",
    "/api/v1/activity?action={action}",
    "/api/v1/activity?member={member}&status=error",
    "/api/v1/activity?project=project-7&server=made-up-0&status=not_sent",
    "/api/v1/activity?session=run-5",
    "/api/v1/usage?by=server",
    "/api/v1/usage?by=action",
    "/api/v1/usage?by=member",
    "/api/v1/usage?by=project&interval=day",
    "/api/v1/usage?by=action&member={member}",
    "/api/v1/sessions",
    "/api/v1/sessions/run-0",
    "/",
    "/connect",
    "/activity",
    "/activity?status=error&server=made-up-0",
    "/sessions",
    "/sessions/run-0",
    "/playground",
    "/playground?query=create+an+invoice",
];
const FOR_ADMINS: &[&str] = &[
    "/servers",
    "/servers/made-up-0",
    "/rules",
    "/invocations",
    "/audit",
    "/audit/history",
    "/audit/history?server=made-up-0",
    "/audit/history?member={member}",
    "/audit/history?project=project-7",
    "/audit/log",
    "/settings",
    "/settings/members/{member}",
    "/settings/projects",
    "/settings/models",
];

pub async fn measure(Organization { gateway, member, member_id, .. }: &Organization) -> Result<()> {
    println!("\n| Page | Viewer | p50 ms | p95 ms | KB |\n|---|---|{}", "--:|".repeat(3));
    for (viewer, api, further) in [("admin", &gateway.admin(), FOR_ADMINS), ("member", member, &[])] {
        let browser = Browser::signed_in(api).await;
        for pattern in FOR_ALL.iter().chain(further) {
            let path = pattern.replace("{action}", ACTION).replace("{member}", member_id);
            let (mut times, mut size) = (Vec::new(), 0);
            for _ in 0..REQUESTS {
                let start = Instant::now();
                let reply = match path.strip_prefix("/api/v1") {
                    Some(path) => api.get(path).await,
                    None => browser.get(&format!("{}{path}", gateway.url)).await,
                };
                times.push(start.elapsed().as_secs_f64() * 1e3);
                ensure!(
                    reply.status == 200,
                    "{path} answered {} to the {viewer}: {:.300}",
                    reply.status,
                    reply.text
                );
                size = reply.text.len().div_ceil(1000);
            }
            let (p50, p95) = (percentile(&mut times, 50), percentile(&mut times, 95));
            println!("| `{pattern}` | {viewer} | {p50:.1} | {p95:.1} | {size} |");
        }
    }
    Ok(())
}
