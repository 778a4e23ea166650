//! An authentic event of a browser's call that nobody approved.

use toolgate_events::{ActivityEvent, Event, activity::CallStarted, control::TokenKind};

use super::{verify, with_own_log};
use crate::support::{browser::Browser, scene::Scene};

#[tokio::test]
async fn a_browsers_call_needs_an_approval_though_no_rule_asks_for_one() {
    let mut scene = Scene::start().await;
    Browser::signed_in(&scene.admin).await;
    assert_eq!(scene.attempt(&scene.agent, "fixture.echo").await, "ok ok");
    let start = scene.gateway.streams().await.events::<ActivityEvent>().await.remove(0).event;
    let ActivityEvent::CallStarted(call) = start.data else { panic!("the first event starts the call") };
    with_own_log(&mut scene.gateway, async |log| {
        let view = log.control().view();
        let browser = view.tokens.values().find(|token| token.issued.kind == TokenKind::Browser).unwrap();
        let call = CallStarted { request_id: toolgate_events::RequestId::generate(), ..call };
        log.emit(&Event::<ActivityEvent>::new(Some(browser.actor()), call));
    })
    .await;
    let report = verify(&scene.gateway, &[]).await;
    assert!(report["faults"].to_string().contains("without an approval"), "{report}");
}
