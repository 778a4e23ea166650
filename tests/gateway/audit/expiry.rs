//! Expiry by retention is told from deletion.

use std::time::Duration;

use serde_json::json;
use toolgate::log::seals::RANGE_LIMIT;
use toolgate_events::{
    Event, RequestId, Stream,
    activity::{CallFinished, Outcome},
    now,
};

use super::{findings, first_fault, verify, with_own_log};
use crate::support::gateway::TestGateway;

/// One seal for each of these ages in days, of `each` events.
async fn aged(ages: &[u64], each: usize) -> TestGateway {
    let mut gateway = TestGateway::start().await;
    with_own_log(&mut gateway, async |log| {
        for days in ages {
            for _ in 0..each {
                let (request_id, outcome) = (RequestId::generate(), Outcome::Ok);
                let event =
                    Event::new(None, CallFinished { request_id, outcome, cause: None, duration_ms: None });
                log.emit(&Event { time: now() - Duration::from_hours(24 * days), ..event });
            }
            log.seal().await.unwrap();
        }
    })
    .await;
    gateway
}

#[tokio::test]
async fn what_is_past_the_retention_may_go_and_nothing_else() {
    let gateway = aged(&[100, 95, 30], 4).await;
    let streams = gateway.streams().await;
    let after_deleting = async |sequences: &[u64]| {
        for &sequence in sequences {
            streams.delete(Stream::Activity.name(), sequence).await;
        }
        verify(&gateway, &[]).await
    };

    let partly = after_deleting(&[1, 2, 3, 4, 5]).await;
    assert_eq!((&partly["intact"], &partly["expired"]), (&json!(true), &json!(5)));
    assert_eq!(findings(&partly, "unverifiable"), ["unverifiable activity 5"]);

    assert_eq!(first_fault(&after_deleting(&[6, 7, 8, 9]).await), "removed activity 9");

    // What a short retention removed stays explained after it is raised again.
    for days in [7, 365] {
        gateway.admin().patch("/settings", json!({"retention_days": days})).await.ok();
        assert_eq!(first_fault(&verify(&gateway, &[]).await), "none");
    }
}

#[tokio::test]
async fn seals_outlast_the_events_and_fingerprints_that_nats_expires() {
    let gateway = aged(&[100], 4).await;
    let streams = gateway.streams().await;
    for name in [Stream::Activity.name(), "TOOLGATE_FINGERPRINTS"] {
        streams.expire(name).await;
    }

    let report = verify(&gateway, &[]).await;

    assert_eq!([&report["intact"], &report["expired"]], [&json!(true), &json!(4)]);
    assert_eq!(report["unverifiable"]["count"], 0);
}

#[tokio::test]
async fn a_burst_longer_than_one_range_is_sealed_in_several() {
    let gateway = aged(&[0], RANGE_LIMIT + 10).await;
    let deleted = RANGE_LIMIT as u64 + 1;
    gateway.streams().await.delete(Stream::Activity.name(), deleted).await;

    let report = verify(&gateway, &[]).await;

    assert_eq!(findings(&report, "faults"), [format!("removed activity {deleted}")]);
}
