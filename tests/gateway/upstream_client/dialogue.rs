//! Cancelling a call, and a server's questions during one.

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolgate::upstream::Question;

use super::*;
use crate::support::wait::until;

const ACCEPTED: &str = r#"{"action":"accept","content":{"name":"admin"}}"#;

fn askable() -> (CallOptions<'static>, mpsc::Receiver<Question>) {
    let (sender, questions) = mpsc::channel(1);
    (
        CallOptions { elicitation: Some(raw("{}")), questions: Some(sender), ..CallOptions::default() },
        questions,
    )
}

/// The text of the result, for a caller who answers any question with `name`.
async fn answering(client: &Upstream, name: &str) -> String {
    let (options, mut questions) = askable();
    let (reply, ()) = tokio::join!(act_with(client, options), async {
        if let Some(question) = questions.recv().await {
            assert!(question.params.get().contains("Which name?"));
            question.answer.send(Ok(raw(&ACCEPTED.replace("admin", name)).to_owned())).unwrap();
        }
    });
    reply.unwrap().result.get().to_owned()
}

#[tokio::test]
async fn a_cancelled_call_is_unknown_once_it_has_left_and_the_server_is_told() {
    for version in ERAS {
        let (server, client) = acting_in(version, Behaviour::Echo).await;
        let cancel = CancellationToken::new();
        let options = || CallOptions { cancel: Some(&cancel), ..CallOptions::default() };
        server.hold("act");
        let (call, ()) = tokio::join!(act_with(&client, options()), async {
            server.wait_for("tools/call", 1).await;
            cancel.cancel();
        });
        assert_fails(call, (Outcome::Unknown, Cause::Cancelled), "cancelled");
        until("the server to hear of it", async || server.cancellations() == 1).await;
        assert_fails(act_with(&client, options()).await, (Outcome::NotSent, Cause::Cancelled), "cancelled");
        assert_eq!(server.calls().len(), 1);
    }
}

#[tokio::test]
async fn each_caller_gets_the_question_that_came_in_its_own_reply() {
    let (server, client) = acting(Behaviour::Elicit).await;
    server.hold("act");
    let (first, second, plain, ()) =
        tokio::join!(answering(&client, "member-1"), answering(&client, "member-2"), act(&client), async {
            server.wait_for("tools/call", 3).await;
            server.release();
        });
    assert!(first.contains("member-1") && second.contains("member-2"), "{first} {second}");
    assert!(plain.unwrap().result.get().contains("cannot be asked"));
}

#[tokio::test]
async fn a_question_that_names_no_call_is_refused_unless_it_can_be_for_one_caller_only() {
    let server =
        FixtureUpstream::start([Tool::new("act").does(Behaviour::ElicitAside), Tool::new("slow")]).await;
    let client = connect(&server.url(), LIMITS);
    client.list_tools().await.unwrap();
    assert!(answering(&client, "member-1").await.contains("member-1"));

    server.hold("slow");
    let cancel = CancellationToken::new();
    let options = CallOptions { cancel: Some(&cancel), ..CallOptions::default() };
    let _ = tokio::join!(client.call_tool("slow", raw("{}"), raw("{}"), options), async {
        server.wait_for("tools/call", 2).await;
        assert!(answering(&client, "member-1").await.contains("cannot tell"));
        cancel.cancel();
    });
    // The server may still be at work on the cancelled call.
    assert!(answering(&client, "member-1").await.contains("cannot tell"));
}

#[tokio::test]
async fn a_modern_server_asks_by_its_result_and_the_caller_continues() {
    let (server, client) = acting_in(MODERN, Behaviour::Elicit).await;
    assert!(act(&client).await.unwrap().is_error);
    let asked = act_with(&client, askable().0).await.unwrap().input_required.unwrap();
    assert!(asked.input_requests.unwrap().get().contains("Which name?"));
    assert_eq!(server.calls().len(), 2);

    let answers = format!(r#"{{"name":{ACCEPTED}}}"#);
    let continuation = || CallOptions {
        input_responses: Some(raw(&answers)),
        request_state: asked.request_state.as_deref(),
        ..askable().0
    };
    let done = act_with(&client, continuation()).await.unwrap();
    assert!(done.input_required.is_none() && done.result.get().contains("admin"), "{done:?}");

    let (legacy, client) = acting(Behaviour::Echo).await;
    assert_fails(
        act_with(&client, continuation()).await,
        (Outcome::NotSent, Cause::RequestRefused),
        "no input",
    );
    assert!(legacy.calls().is_empty());
}
