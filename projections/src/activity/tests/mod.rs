//! The store against real SQLite files and a real PostgreSQL.

mod fixture;
mod opening;
mod segments;
mod writers;

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde_json::{Value, json};
use toolgate_events::{
    ActivityEvent, Actor, Digest, Event, MemberId, Recorded, RequestId, SecretId, Timestamp, TokenId,
    activity::{CallDenied, CallFinished, CallStarted, Cause, Denial, Outcome},
    control::{MemberConfig, Permission, Permission::*, Role},
};

use super::*;
use crate::{ControlView, control::Member};
pub(super) use fixture::{Fixture, on_both};

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_timestamp(1_800_000_000 + seconds, 0).unwrap()
}

fn request(number: u64) -> RequestId {
    format!("{number:032x}").parse().unwrap()
}

pub fn member(number: u64) -> MemberId {
    MemberId(request(number).0)
}

/// Member 1's event, at as many seconds as its sequence.
pub fn record(sequence: u64, data: impl Into<ActivityEvent>) -> Recorded<ActivityEvent> {
    let actor = Actor { member: member(1), token: TokenId::generate() };
    Recorded { sequence, event: Event { time: at(sequence as i64), ..Event::new(Some(actor), data) } }
}

pub fn started(call: u64) -> CallStarted {
    CallStarted {
        node: None,
        request_id: request(call),
        server: "git".parse().unwrap(),
        tool: "log".parse().unwrap(),
        definition: Digest::of("log"),
        revision: 7,
        project: None,
        session: None,
        continues: None,
        rules: Vec::new(),
        approval: None,
    }
}

pub fn finished(call: u64, outcome: Outcome, cause: Option<Cause>, duration_ms: Option<u64>) -> CallFinished {
    CallFinished { request_id: request(call), outcome, cause, duration_ms }
}

pub fn denied(call: u64) -> CallDenied {
    let (request_id, reason) = (request(call), Denial::UnknownAction);
    CallDenied {
        request_id,
        reason,
        revision: 7,
        server: None,
        tool: None,
        project: None,
        session: None,
        rule: None,
        approval: None,
    }
}

pub fn viewer(permissions: &[Permission]) -> Member {
    let permissions = permissions.iter().copied().collect();
    let config =
        MemberConfig { profile: SecretId::generate(), role: Role::Member, permissions, disabled: false };
    Member { projects: ["mine".parse().unwrap()].into(), ..Member::new(member(1), config, 1) }
}

pub fn everything() -> Visibility {
    Visibility::of(&viewer(&[McpUse, ActivityAll, Admin]), &ControlView::default(), at(0))
}

/// Every page of a query.
pub async fn items(store: &ActivityStore, visibility: &Visibility, query: Value) -> Vec<ActivityItem> {
    let (mut query, mut items) = (serde_json::from_value::<ActivityQuery>(query).unwrap(), Vec::new());
    loop {
        let page = store.page(visibility, &query).await.unwrap();
        assert!(
            page.items.len() <= query.limit.0.into() && (query.cursor.is_none() || !page.items.is_empty())
        );
        items.extend(page.items);
        query.cursor = page.next;
        if page.next.is_none() {
            return items;
        }
    }
}

async fn calls(store: &ActivityStore, visibility: &Visibility, query: Value) -> Vec<u64> {
    items(store, visibility, query).await.iter().map(|item| item.request_id.0.as_u64_pair().1).collect()
}

async fn an_item_has_every_field_and_null_where_one_is_absent(database: Fixture) {
    let call = CallStarted { project: "mine".parse().ok(), session: "run-1".parse().ok(), ..started(1) };
    let ending = finished(1, Outcome::Error, Some(Cause::ToolError), Some(5_000_000_000));
    let store = database.with(&[record(1, call), record(2, ending), record(3, denied(2))]).await;
    // Spawned, because a server needs the future to be `Send`.
    let page = tokio::spawn(async move { store.page(&everything(), &ActivityQuery::default()).await });
    assert_eq!(
        serde_json::to_value(page.await.unwrap().unwrap()).unwrap(),
        json!({"next": null, "items": [
            {"request_id": request(2), "kind": "tool", "server": null, "action": null, "status": "denied",
             "reason": "unknown_action", "time": "2027-01-15T08:00:03Z", "duration_ms": null,
             "member": member(1), "project": null, "session": null, "revision": 7,
             "provider": null, "model": null, "input_tokens": null, "output_tokens": null, "cost": null},
            {"request_id": request(1), "kind": "tool", "server": "git", "action": "git.log", "status": "error",
             "reason": "tool_error", "time": "2027-01-15T08:00:01Z", "duration_ms": 5_000_000_000_u64,
             "member": member(1), "project": "mine", "session": "run-1", "revision": 7,
             "provider": null, "model": null, "input_tokens": null, "output_tokens": null, "cost": null},
        ]})
    );
}

/// Each call's time, status and duration, newest first, by taking the events one at a time.
fn modelled(events: &[Recorded<ActivityEvent>]) -> Vec<(Timestamp, Status, Option<u64>)> {
    let mut rows = BTreeMap::new();
    for Recorded { event, .. } in events {
        match &event.data {
            ActivityEvent::CallStarted(call) => {
                _ = rows.entry(call.request_id).or_insert((event.time, Status::Running, None))
            }
            ActivityEvent::CallDenied(call) => {
                _ = rows.entry(call.request_id).or_insert((event.time, Status::Denied, None))
            }
            ActivityEvent::ReadStarted(_)
            | ActivityEvent::ReadDenied(_)
            | ActivityEvent::ApprovalDecided(_)
            | ActivityEvent::ModelStarted(_)
            | ActivityEvent::ModelFinished(_)
            | ActivityEvent::ModelDenied(_) => {
                unreachable!("only calls are made up")
            }
            // Only an abandoned call has no duration.
            ActivityEvent::CallFinished(call) => {
                if let Some((_, status @ (Status::Running | Status::Unknown), duration @ None)) =
                    rows.get_mut(&call.request_id)
                {
                    (*status, *duration) = (call.outcome.into(), call.duration_ms);
                }
            }
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    rows
}

async fn rows_do_not_depend_on_batching_redelivery_or_copies(database: Fixture) {
    let store = database.with(&[]).await;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let distinct_calls = random.u64(2..120);
        let events =
            Vec::from_iter((1..=300).map(|sequence| match (random.u64(..distinct_calls), random.u8(..9)) {
                (call, 0..3) => record(sequence, started(call)),
                (call, 3) => record(sequence, denied(call)),
                (call, 4..6) => {
                    record(sequence, finished(call, Outcome::Unknown, Some(Cause::Abandoned), None))
                }
                (call, 6) => {
                    record(sequence, finished(call, Outcome::Unknown, Some(Cause::TimedOut), Some(sequence)))
                }
                (call, _) => record(sequence, finished(call, Outcome::Ok, None, Some(sequence))),
            }));
        let mut results = Vec::new();
        for longest in [8, 150, 3000] {
            store.reset().await.unwrap();
            let mut done: usize = 0;
            while done < events.len() {
                let from = done.saturating_sub(random.usize(..20));
                let to = events.len().min(done + random.usize(1..longest));
                let batch = [&events[from..to], &events[from..random.usize(from..=to)]].concat();
                store.apply(0, &batch, to as u64).await.unwrap();
                done = to;
            }
            store.apply(0, &events[..10], 10).await.unwrap();
            assert_eq!(store.checkpoint().await.unwrap(), 300);
            results.push(items(&store, &everything(), json!({})).await);
        }
        let rows = Vec::from_iter(results[0].iter().map(|item| (item.time, item.status, item.duration_ms)));
        assert_eq!(rows, modelled(&events), "seed {seed}");
        assert!(results.iter().all(|result| *result == results[0]), "seed {seed}");
    }
}

async fn a_member_sees_what_their_permissions_and_projects_allow(database: Fixture) {
    let placed = [(1, "other"), (2, "mine"), (2, "other"), (2, "")];
    let events = Vec::from_iter((1..).zip(placed).map(|(call, (caller, project))| {
        let mut recorded = record(call, CallStarted { project: project.parse().ok(), ..started(call) });
        recorded.event.actor.as_mut().unwrap().member = member(caller);
        recorded
    }));
    let store = database.with(&events).await;
    let mut view = ControlView::default();
    let created_at = |revision| crate::control::Project { created: revision, revision };
    view.projects.insert("mine".parse().unwrap(), created_at(8));
    let namesake = Visibility::of(&viewer(&[McpUse, ActivityAll]), &view, at(0));
    assert_eq!(
        calls(&store, &namesake, json!({})).await,
        [4, 1],
        "a deleted project's calls are not inherited"
    );
    view.projects.insert("mine".parse().unwrap(), created_at(2));
    let cases: [(&[Permission], &[u64], &[u64]); _] = [
        (&[ActivityAll, Admin], &[], &[]),
        (&[McpUse], &[1], &[]),
        (&[McpUse, Admin], &[1], &[]),
        (&[McpUse, ActivityAll], &[4, 2, 1], &[4, 2]),
        (&[McpUse, ActivityAll, Admin], &[4, 3, 2, 1], &[4, 3, 2]),
    ];
    for (permissions, all, of_another) in cases {
        let visibility = Visibility::of(&viewer(permissions), &view, at(0));
        assert_eq!(calls(&store, &visibility, json!({})).await, all, "{permissions:?}");
        assert_eq!(
            calls(&store, &visibility, json!({"member": member(2)})).await,
            of_another,
            "{permissions:?}"
        );
    }
    let later = at(3) + TimeDelta::days(view.retention_days.into());
    let visibility = Visibility::of(&viewer(&[McpUse, ActivityAll, Admin]), &view, later);
    assert_eq!(calls(&store, &visibility, json!({"since": at(0)})).await, [4, 3]);
}

async fn each_filter_narrows_the_page(database: Fixture) {
    let odd =
        CallStarted { server: "db".parse().unwrap(), tool: "a.b' OR '1".parse().unwrap(), ..started(2) };
    let placed = CallStarted { project: "mine".parse().ok(), session: "run-1".parse().ok(), ..started(3) };
    let ending = finished(1, Outcome::Ok, None, Some(1));
    let events =
        [record(1, started(1)), record(2, odd), record(3, placed), record(4, ending), record(5, denied(4))];
    let store = database.with(&events).await;
    let cases: [(Value, &[u64]); _] = [
        (json!({"kind": "tool", "limit": 2}), &[4, 3, 2, 1]),
        (json!({"server": "git", "limit": 1}), &[3, 1]),
        (json!({"action": "db.a.b' OR '1"}), &[2]),
        (json!({"project": "mine"}), &[3]),
        (json!({"session": "run-1"}), &[3]),
        (json!({"request_id": request(4)}), &[4]),
        (json!({"status": "ok"}), &[1]),
        (json!({"status": "running", "server": "git"}), &[3]),
        (json!({"since": at(2), "until": at(5)}), &[3, 2]),
        (json!({"since": "2027-01-15T08:00:02.0001Z", "until": "2027-01-15T09:00:05.0001+01:00"}), &[4, 3]),
    ];
    for (query, expected) in cases {
        assert_eq!(calls(&store, &everything(), query.clone()).await, expected, "{query}");
    }
    assert_eq!(store.running(2).await.unwrap(), [request(2)]);
    assert_eq!(store.running(u64::MAX).await.unwrap(), [request(2), request(3)]);
}

async fn periods_and_pruning_are_exact_when_clocks_disagree_with_the_stream(database: Fixture) {
    let mut random = fastrand::Rng::with_seed(1);
    let events = Vec::from_iter((1..=200).map(|call| {
        let mut recorded = record(call * 256, started(call));
        recorded.event.time = at(call as i64 + random.i64(-30..30));
        recorded
    }));
    let store = database.with(&[]).await;
    for batch in events.chunks(3) {
        store.apply(0, batch, batch[batch.len() - 1].sequence).await.unwrap();
    }
    for pruned in [at(-99), at(50), at(51), at(120), at(999)] {
        store.prune(pruned).await.unwrap();
        for (since, length) in [(-99, 999), (0, 40), (45, 10), (100, 1), (110, 70), (190, 99)] {
            let period = at(since).max(pruned)..at(since + length);
            let inside = events.iter().rev().filter(|recorded| period.contains(&recorded.event.time));
            let query = json!({"since": at(since), "until": period.end, "limit": 7});
            assert_eq!(
                calls(&store, &everything(), query).await,
                Vec::from_iter(inside.map(|row| row.sequence / 256))
            );
        }
        let kept = events.iter().filter(|recorded| recorded.event.time >= pruned).count();
        assert_eq!(store.running(u64::MAX).await.unwrap().len(), kept);
    }
}

async fn a_failed_batch_leaves_neither_rows_nor_a_checkpoint(database: Fixture) {
    let store = database.with(&[]).await;
    // Both sequences are past what SQL can hold, and so collide in the second statement.
    let events = Vec::from_iter(
        (1..=40)
            .chain([u64::MAX - 1, u64::MAX])
            .zip(1..)
            .map(|(sequence, call)| Recorded { sequence, ..record(call, started(call)) }),
    );
    assert!(store.apply(0, &events, 99).await.is_err());
    assert_eq!((store.checkpoint().await.unwrap(), store.running(u64::MAX).await.unwrap()), (0, vec![]));
    tokio::spawn(async move { store.apply(0, &events[..40], 40).await }).await.unwrap().unwrap();
}

#[test]
fn a_bad_query_is_refused_with_its_rule() {
    for (query, rule) in [
        (json!({"limit": 0}), "from 1 to 1000"),
        (json!({"limit": 1001}), "from 1 to 1000"),
        (json!({"limit": "many"}), "from 1 to 1000"),
        (json!({"cursor": "-1"}), "an earlier page"),
        (json!({"status": "fine"}), "`not_sent`"),
        (json!({"kind": "other"}), "`tool`"),
        (json!({"action": "get_me"}), "server.tool"),
        (json!({"sever": "git"}), "unknown field `sever`"),
    ] {
        let error = serde_json::from_value::<ActivityQuery>(query).unwrap_err().to_string();
        assert!(error.contains(rule), "{error}");
    }
}

on_both!(
    an_item_has_every_field_and_null_where_one_is_absent,
    rows_do_not_depend_on_batching_redelivery_or_copies,
    a_member_sees_what_their_permissions_and_projects_allow,
    each_filter_narrows_the_page,
    periods_and_pruning_are_exact_when_clocks_disagree_with_the_stream,
    a_failed_batch_leaves_neither_rows_nor_a_checkpoint,
);
