//! Enough calls for several segments, against a plain filter of what was written.

use toolgate_events::{
    Money,
    models::{ModelFinished, ModelStarted, ModelUsage},
};

use super::*;

const CALLS: u64 = 20_000;

async fn filters_and_late_endings_reach_every_segment(database: Fixture) {
    let (store, mut random) = (database.open().await, fastrand::Rng::with_seed(1));
    let (server, caller) = (|call: u64| call % 7, |call: u64| call % 301);
    let mut events = Vec::from_iter((1..=CALLS).map(|call| {
        let session = format!("run-{}", call % 3).parse().ok().filter(|_| caller(call) < 2);
        let server = format!("s{}", server(call)).parse().unwrap();
        let mut recorded = record(call, CallStarted { server, session, ..started(call) });
        recorded.event.actor.as_mut().unwrap().member = member(caller(call));
        recorded
    }));
    let has_failed = |call: u64| call.is_multiple_of(97);
    let endings = (1..=CALLS).filter(|call| has_failed(*call)).zip(CALLS + 1..);
    events.extend(
        endings.map(|(call, sequence)| record(sequence, finished(call, Outcome::Error, None, Some(5)))),
    );
    let mut done = 0;
    while done < events.len() {
        let to = events.len().min(done + (1 << random.u8(..13)));
        store.apply(done as u64, &events[done..to], to as u64).await.unwrap();
        done = to;
    }
    for kept in [1, 10_800] {
        store.prune(at(kept as i64)).await.unwrap();
        let cases: [(Value, &dyn Fn(u64) -> bool); _] = [
            (json!({"member": member(5)}), &|call| caller(call) == 5),
            (json!({"status": "error"}), &has_failed),
            (json!({"status": "error", "action": "s3.log", "server": "s3"}), &|call| {
                has_failed(call) && server(call) == 3
            }),
            (json!({"member": member(5), "server": "s4"}), &|_| false),
            (json!({"member": member(5), "until": at(14_400)}), &|call| caller(call) == 5 && call < 14_400),
            (json!({"project": "none"}), &|_| false),
        ];
        for (mut query, matches) in cases {
            let expected = Vec::from_iter((kept..=CALLS).rev().filter(|call| matches(*call)));
            assert_eq!(calls(&store, &everything(), query.clone()).await, expected, "{query}");
            if query.as_object_mut().unwrap().remove("status").is_none() {
                let query = serde_json::from_value(query).unwrap();
                let usage = store.usage(&everything(), &query, at(99_999)).await.unwrap().unwrap().items;
                let failed = expected.iter().filter(|call| has_failed(**call)).count();
                let counted = usage.first().map_or((0, 0), |item| (item.calls as usize, item.error as usize));
                assert_eq!(counted, (expected.len(), failed), "{query:?}");
            }
        }

        let mut expected = Vec::<(String, MemberId, u64)>::new();
        for call in (kept..=CALLS).rev().filter(|call| caller(*call) < 2) {
            let (id, owner) = (format!("run-{}", call % 3), member(caller(call)));
            match expected.iter_mut().find(|session| (&session.0, session.1) == (&id, owner)) {
                Some(session) => session.2 += 1,
                None => expected.push((id, owner, 1)),
            }
        }
        let mut query = SessionQuery { limit: Limit(4), ..SessionQuery::default() };
        for expected in expected.chunks(4) {
            let page = store.sessions(&everything(), None, &query).await.unwrap();
            let found = page.items.iter().map(|item| (item.id.to_string(), item.member, item.tool_calls));
            assert_eq!(Vec::from_iter(found), expected);
            query.cursor = page.next;
        }
        assert_eq!(query.cursor, None);
        let named = store.sessions(&everything(), "run-1".parse().ok().as_ref(), &query).await.unwrap();
        assert_eq!(named.items.len(), 2);
        let chosen = ActivityQuery { status: Some(Status::Error), ..ActivityQuery::default() };
        let among =
            store.among(&[19_400, 19_401, 99_999].map(request), &everything(), &chosen).await.unwrap();
        assert_eq!(Vec::from_iter(among.iter().map(|item| item.request_id)), [request(19_400)]);
    }
}

async fn a_sessions_totals_count_its_model_requests(database: Fixture) {
    let session = "run-1".parse().ok();
    let asked = |call| -> ModelStarted {
        let asked = json!({"request_id": request(call), "provider": "p", "model": "m", "revision": 7, "session": "run-1"});
        serde_json::from_value(asked).unwrap()
    };
    let store = database
        .with(&[record(1, asked(1)), record(2, asked(2)), record(3, CallStarted { session, ..started(3) })])
        .await;
    let usage = Some(ModelUsage { input_tokens: 0, output_tokens: 9, cost: Some(Money(5_000_000_000)) });
    let ending = ModelFinished { ending: finished(1, Outcome::Ok, None, Some(4000)), usage, charged: None };
    store
        .apply(3, &[record(5_000_000_000, ending), record(5_000_000_001, denied(4))], 5_000_000_001)
        .await
        .unwrap();
    let sees = Visibility::of(&viewer(&[McpUse, ModelUse, ActivityAll]), &ControlView::default(), at(0));

    let session = store.sessions(&sees, None, &SessionQuery::default()).await.unwrap().items.remove(0);
    assert_eq!(
        (session.model_requests, session.tool_calls, session.unreported, session.elapsed_ms),
        (2, 1, 1, 4000)
    );
    let query = UsageQuery { by: Some(Dimension::Model), kind: Some(Kind::Model), ..UsageQuery::default() };
    let item = store.usage(&sees, &query, at(9)).await.unwrap().unwrap().items.remove(0);
    assert_eq!((item.key.as_deref(), item.calls, item.running), (Some("m"), 2, 1));
    let spent = (Some(0), Some(9), Some(Money(5_000_000_000)));
    assert_eq!((item.input_tokens, item.output_tokens, item.cost), spent);
    assert_eq!((session.input_tokens, session.output_tokens, session.cost), spent);
}

on_both!(filters_and_late_endings_reach_every_segment, a_sessions_totals_count_its_model_requests);
