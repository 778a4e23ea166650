//! Times queries for three kinds of viewer. Each value in a filter has calls, but most mixes of them have none.

use chrono::TimeDelta;
use serde_json::{Value, from_value, json};
use toolgate_events::{
    SecretId,
    control::{MemberConfig, Permission::*, Role},
};
use toolgate_projections::{
    ControlView,
    activity::{ActivityStore, Visibility},
    control::{Member, Project},
};

use crate::{
    Outcome, Spent,
    calls::{Calls, named},
    timed,
};

pub async fn measure(store: &ActivityStore, calls: &Calls) -> Outcome {
    let days_ago = |days| json!(calls.end - TimeDelta::days(days));
    let filters = [
        ("member", json!(calls.members[1])),
        ("server", json!("s1")),
        ("action", json!("s1.t1")),
        ("project", json!("p2")),
        ("kind", json!("model")),
        ("until", days_ago(7)),
        ("status", json!("unknown")),
        ("session", json!("run-1")),
    ];
    let mut pages = mixes(&filters);
    pages.extend([json!({"limit": 1000}), json!({"limit": 1000, "member": calls.members[1]})]);
    let mut usages = mixes(&filters[..6]);
    for by in [None, Some("server"), Some("action"), Some("model"), Some("member"), Some("project")] {
        for (interval, since) in [(None, 90), (Some("day"), 90), (Some("hour"), 2)] {
            usages.push(json!({"by": by, "interval": interval, "since": days_ago(since)}));
        }
        usages.extend(filters[..6].iter().map(|(name, value)| json!({"by": by, *name: value})));
    }
    let sessions = mixes(&[filters[0].clone(), ("limit", json!(200)), ("cursor", json!("100000"))]);

    for (viewer, permissions) in [
        ("admin", &[McpUse, ModelUse, ActivityAll, Admin][..]),
        ("member who sees three projects", &[McpUse, ModelUse, ActivityAll]),
        ("member", &[McpUse]),
    ] {
        let (mut view, projects) = (ControlView::default(), [0, 1, 2].map(|number| named("p", number)));
        view.projects.extend(projects.clone().map(|name| (name, Project { created: 1, revision: 1 })));
        let (profile, permissions) = (SecretId::generate(), permissions.iter().copied().collect());
        let config = MemberConfig { profile, role: Role::Member, permissions, disabled: false };
        let member = Member { projects: projects.into(), ..Member::new(calls.members[1], config, 1) };
        let sees = &Visibility::of(&member, &view, calls.end);
        println!("{viewer}:");
        report("pages", &pages, async |query| Ok(store.page(sees, &from_value(query)?).await?.items.len()))
            .await?;
        report("usage", &usages, async |query| {
            Ok(store.usage(sees, &from_value(query)?, calls.end).await?.map_or(0, |usage| usage.items.len()))
        })
        .await?;
        for (name, id) in [("sessions", None), ("one session", Some(named("run-", 1)))] {
            report(name, &sessions, async |query| {
                Ok(store.sessions(sees, id.as_ref(), &from_value(query)?).await?.items.len())
            })
            .await?;
        }
    }
    Ok(())
}

/// A query for every subset of the fields.
fn mixes(fields: &[(&str, Value)]) -> Vec<Value> {
    let mix = |chosen: u32| {
        let fields = fields.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
        Value::Object(fields.map(|(_, (name, value))| (name.to_string(), value.clone())).collect())
    };
    (0..1 << fields.len()).map(mix).collect()
}

/// `ask` gives the number of items in the answer.
async fn report(name: &str, queries: &[Value], ask: impl AsyncFn(Value) -> Outcome<usize>) -> Outcome {
    let (mut times, mut empty) = (Vec::new(), 0);
    for query in queries {
        let (items, spent) = timed(ask(query.clone())).await;
        empty += usize::from(items? == 0);
        times.push((spent, query));
    }
    println!("  {name}: {} queries, {empty} with no items", times.len());
    for (clock, read) in [("time", (|spent| spent.wall) as fn(Spent) -> _), ("CPU", |spent| spent.cpu)] {
        times.sort_by_key(|(spent, _)| read(*spent));
        let [p50, p95, most] = [50, 95, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
        let (p50, p95, slowest) = (read(p50.0), read(p95.0), read(most.0));
        println!("    {clock}: p50 {p50:.1?}, p95 {p95:.1?}, most {slowest:.1?} for {}", most.1);
    }
    Ok(())
}
