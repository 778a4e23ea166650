//! Usage against a count of the rows themselves.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolgate_events::{
    ActivityEvent, Recorded,
    activity::{CallStarted, Cause, Outcome},
    control::Permission::*,
};

use super::*;
use crate::{
    ControlView,
    activity::{ActivityStore, Visibility, tests::*},
    control::Project,
};

/// Three days of calls. Endings come late, twice, after an abandonment, or never.
fn history() -> Vec<Recorded<ActivityEvent>> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((1..=1200).map(|step: u64| {
        let call = (step / 2).saturating_sub(random.u64(..4) * random.u64(..30));
        let duration = Some(random.u64(..1 << (step % 22)));
        let data: ActivityEvent = match (step % 2, random.u8(..12)) {
            (0, 0) => denied(step / 2).into(),
            (0, _) | (_, 1) => CallStarted {
                server: ["git", "db"][random.usize(..2)].parse().unwrap(),
                tool: ["log", "a.b"][random.usize(..2)].parse().unwrap(),
                project: ["mine", "other", ""][random.usize(..3)].parse().ok(),
                ..started(if step.is_multiple_of(2) { step / 2 } else { call })
            }
            .into(),
            (_, 2 | 3) => finished(call, Outcome::Unknown, Some(Cause::Abandoned), None).into(),
            (_, 4) => finished(call, Outcome::NotSent, Some(Cause::Unreachable), duration).into(),
            (_, 5) => finished(call, Outcome::Error, Some(Cause::ToolError), duration).into(),
            _ => finished(call, Outcome::Ok, None, duration).into(),
        };
        let mut recorded = record(step * 50, data);
        recorded.event.time = at(step as i64 * 216 + random.i64(0..900));
        recorded.event.actor.as_mut().unwrap().member = member(random.u64(1..4));
        recorded
    }))
}

fn view(mine_created: u64) -> ControlView {
    let mut view = ControlView::default();
    view.projects.insert("mine".parse().unwrap(), Project { created: mine_created, revision: mine_created });
    view
}

async fn usage(store: &ActivityStore, visibility: &Visibility, query: Value) -> Usage {
    store.usage(visibility, &serde_json::from_value(query).unwrap(), at(300_000)).await.unwrap().unwrap()
}

async fn assert_agrees_with_rows(store: &ActivityStore, visibility: &Visibility, filter: &Value) {
    let mut all_rows = filter.clone();
    all_rows["limit"] = json!(1000);
    let rows = json!(items(store, visibility, all_rows).await);
    for (by, interval, digits) in [
        (None, Some("hour"), 13),
        (Some("server"), Some("day"), 10),
        (Some("action"), None, 0),
        (Some("member"), None, 0),
        (Some("project"), None, 0),
    ] {
        let period = |time: &Value| time.as_str().unwrap_or_default()[..digits].to_owned();
        let mut groups = BTreeMap::<_, Vec<&Value>>::new();
        for row in rows.as_array().unwrap() {
            groups.entry((period(&row["time"]), row[by.unwrap_or("")].to_string())).or_default().push(row);
        }
        let mut query = filter.clone();
        (query["by"], query["interval"]) = (json!(by), json!(interval));
        let answer = usage(store, visibility, query.clone()).await.items;
        assert_eq!(answer.len(), groups.len(), "{query}");
        for item in answer.iter().map(|item| json!(item)) {
            let rows = &groups[&(period(&item["time"]), item["key"].to_string())];
            assert_eq!(item["calls"], rows.len(), "{query}");
            for status in ["ok", "error", "denied", "not_sent", "unknown", "running"] {
                assert_eq!(
                    item[status],
                    rows.iter().filter(|row| row["status"] == status).count(),
                    "{query}"
                );
            }
            let sent = rows.iter().filter(|row| row["status"] != "not_sent");
            let mut durations = Vec::from_iter(sent.filter_map(|row| row["duration_ms"].as_u64()));
            durations.sort();
            for percent in [50, 90, 99] {
                let exact = durations.get((durations.len() * percent).div_ceil(100).saturating_sub(1));
                match (exact, item[format!("p{percent}_ms")].as_u64()) {
                    (Some(&exact), Some(given)) => {
                        assert!(exact.abs_diff(given) <= exact / 32, "{exact} {given}")
                    }
                    neither => assert_eq!(neither, (None, None)),
                }
            }
        }
    }
}

async fn usage_equals_a_count_of_the_rows_that_the_viewer_sees(database: Fixture) {
    let store = database.with(&[]).await;
    for batch in history().chunks(37) {
        store.apply(0, batch, batch[batch.len() - 1].sequence).await.unwrap();
    }
    for (permissions, created) in [
        (&[McpUse, ActivityAll, Admin][..], 1),
        (&[McpUse, ActivityAll], 1),
        (&[McpUse, ActivityAll], 8),
        (&[McpUse], 1),
        (&[Admin], 1),
    ] {
        let visibility = Visibility::of(&viewer(permissions), &view(created), at(0));
        for filter in [
            json!({"kind": "tool"}),
            json!({"server": "git", "since": at(7200), "until": at(60 * 3600)}),
            json!({"action": "db.a.b", "project": "mine"}),
            json!({"action": "db.log", "server": "git"}),
            json!({"member": member(1)}),
            json!({"member": member(2), "server": "db"}),
        ] {
            assert_agrees_with_rows(&store, &visibility, &filter).await;
        }
    }
}

async fn a_rebuild_gives_the_same_usage_and_pruning_leaves_none_of_the_past(database: Fixture) {
    let (events, query) = (history(), json!({"by": "member", "interval": "hour"}));
    let store = database.with(&events).await;
    let at_once = usage(&store, &everything(), query.clone()).await;
    store.reset().await.unwrap();
    for batch in events.chunks(11) {
        store.apply(0, batch, batch[batch.len() - 1].sequence).await.unwrap();
    }
    assert_eq!(usage(&store, &everything(), query.clone()).await, at_once);

    store.prune(at(30 * 3600)).await.unwrap();
    assert_eq!(usage(&store, &everything(), query).await.since, at(30 * 3600));
    assert_agrees_with_rows(&store, &everything(), &json!({})).await;
}

on_both!(
    usage_equals_a_count_of_the_rows_that_the_viewer_sees,
    a_rebuild_gives_the_same_usage_and_pruning_leaves_none_of_the_past,
);
