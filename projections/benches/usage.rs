//! Fills Activity with calls spread over 90 days, then times questions about usage.
//!
//! `cargo bench -p toolgate-projections --bench usage`; `CALLS` sets how many, five million by default.

use std::{error::Error, time::Instant};

use chrono::TimeDelta;
use serde_json::json;
use toolgate_events::{
    ActivityEvent, Actor, Digest, Event, MemberId, Recorded, RequestId, SecretId, TokenId,
    control::{MemberConfig, Permission, Role},
    now,
};
use toolgate_projections::{
    ControlView,
    activity::{ActivityStore, Visibility},
    control::Member,
};

const BATCH: u64 = 500;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let calls: u64 = std::env::var("CALLS").map_or(Ok(5_000_000), |calls| calls.parse())?;
    let folder = tempfile::TempDir::new()?;
    let store = ActivityStore::open_sqlite(&folder.path().join("activity.db"), Digest::of("log")).await?;
    let members = Vec::from_iter((0..200).map(|_| MemberId::generate()));
    let (end, mut random, mut writing) = (now(), fastrand::Rng::with_seed(1), 0.0);
    for first in (0..calls).step_by(BATCH as usize) {
        let mut events = Vec::new();
        for call in first..first + BATCH {
            let (request_id, member) = (RequestId::generate(), random.usize(..members.len()));
            let started = json!({
                "request_id": request_id, "server": format!("s{}", random.u8(..10)),
                "tool": format!("t{}", random.u8(..30)), "definition": Digest::of("tool"), "revision": 1,
                "project": format!("p{}", member % 5),
            });
            let finished =
                json!({"request_id": request_id, "outcome": "ok", "duration_ms": random.u64(..2000)});
            let actor = Some(Actor { member: members[member], token: TokenId::generate() });
            let time = end - TimeDelta::days(90) / 10_000 * (10_000 - (call * 10_000 / calls) as i32);
            let started = ActivityEvent::CallStarted(serde_json::from_value(started)?);
            let finished = ActivityEvent::CallFinished(serde_json::from_value(finished)?);
            for (sequence, data) in [(2 * call + 1, started), (2 * call + 2, finished)] {
                events.push(Recorded { sequence, event: Event { time, ..Event::new(actor, data) } });
            }
        }
        let began = Instant::now();
        store.apply(2 * first, &events, 2 * (first + BATCH)).await?;
        writing += began.elapsed().as_secs_f64();
    }
    println!("rows and rollups: {:.0} calls/s", calls as f64 / writing);

    let permissions = [Permission::McpUse, Permission::ActivityAll, Permission::Admin].into();
    let config =
        MemberConfig { profile: SecretId::generate(), role: Role::Admin, permissions, disabled: false };
    let admin = Member { id: members[0], config, projects: Default::default(), revision: 1 };
    let visibility = Visibility::of(&admin, &ControlView::default(), end);
    for query in [
        json!({"by": "server", "interval": "day"}),
        json!({"by": "action"}),
        json!({"by": "member"}),
        json!({"by": "project"}),
        json!({"by": "member", "server": "s1"}),
        json!({"by": "action", "member": members[1]}),
        json!({"interval": "hour", "since": end - TimeDelta::days(2)}),
    ] {
        let began = Instant::now();
        let usage = store.usage(&visibility, &serde_json::from_value(query.clone())?, end).await?;
        println!("{query}: {:?}, {} items", began.elapsed(), usage.map_or(0, |usage| usage.items.len()));
    }
    Ok(())
}
