//! Authentic events of calls that a faulty gateway let past the rules on calls.

use serde_json::json;
use toolgate_events::{
    ActivityEvent, Actor, ApprovalId, Digest, Event, MemberId, RequestId,
    activity::{ApprovalDecided, CallStarted},
};

use super::{verify, with_own_log};
use crate::support::scene::Scene;

#[tokio::test]
async fn a_call_must_cite_its_rules_and_an_approval_that_was_granted_for_it_alone() {
    let mut scene = Scene::start().await;
    let member = scene.person("member").await.agent;
    member.select("fixture.echo").await;
    scene.set_rule("ask", json!({"approval": {"second_person": true}})).await.ok();
    scene.set_rule("small", json!({"arguments": {"condition": "size(args) < 3"}})).await.ok();
    scene.approve(&scene.approval_in(&member.execute("fixture.echo", json!({})).await)).await.ok();
    assert_eq!(scene.attempt(&member, "fixture.echo").await, "ok ok");
    let report = verify(&scene.gateway, &[]).await;
    assert_eq!((&report["intact"], &report["unverifiable"]["count"]), (&json!(true), &json!(0)), "{report}");

    let events = scene.gateway.streams().await.events::<ActivityEvent>().await;
    let (decision, start) = (&events[1].event, &events[2].event);
    let (ActivityEvent::ApprovalDecided(grant), ActivityEvent::CallStarted(call)) =
        (&decision.data, &start.data)
    else {
        panic!("{events:?}")
    };
    let again = || CallStarted { request_id: RequestId::generate(), ..call.clone() };
    let started = |call: CallStarted| Event { data: call.into(), ..start.clone() };
    let granted = |actor, grant: ApprovalDecided| {
        let approval = ApprovalId::generate();
        let call = started(CallStarted { approval: Some(approval), ..again() });
        vec![Event::new(actor, ApprovalDecided { approval, ..grant }), call]
    };
    let stranger = Actor { member: MemberId::generate(), ..grant.caller };
    let cases = [
        ("does not cite the rules", vec![started(CallStarted { rules: call.rules[..1].into(), ..again() })]),
        ("without an approval", vec![started(CallStarted { approval: None, ..again() })]),
        ("used before", vec![started(again())]),
        ("no earlier event", granted(decision.actor, ApprovalDecided { granted: false, ..grant.clone() })),
        (
            "no earlier event",
            vec![started(CallStarted { approval: None, continues: Some(RequestId::generate()), ..again() })],
        ),
        (
            "another caller",
            granted(decision.actor, ApprovalDecided { definition: Digest::of(""), ..grant.clone() }),
        ),
        ("had expired", granted(decision.actor, ApprovalDecided { expires_at: start.time, ..grant.clone() })),
        ("a second person", granted(start.actor, grant.clone())),
        (
            "nor an admin",
            vec![Event::new(start.actor, ApprovalDecided { caller: stranger, ..grant.clone() })],
        ),
    ];
    let rightful = started(CallStarted { approval: None, continues: Some(call.request_id), ..again() });
    with_own_log(&mut scene.gateway, async |log| {
        cases.iter().flat_map(|(_, events)| events).chain([&rightful]).for_each(|event| log.emit(event));
    })
    .await;

    let report = verify(&scene.gateway, &[]).await;
    assert_eq!(report["faults"]["count"], cases.len(), "{report}");
    for (fault, (why, _)) in report["faults"]["items"].as_array().unwrap().iter().zip(cases) {
        assert!(fault["detail"].as_str().unwrap().contains(why), "{why}: {fault}");
    }
}
