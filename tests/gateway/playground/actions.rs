//! Searching, forms, and the approval before every action.

use serde_json::{Value, json};

use super::{Visitor, escaped, sent};
use crate::support::{
    api::{HTTP, Reply},
    checks::described,
    scene::Scene,
    upstream::{Behaviour, Tool},
};

#[tokio::test]
async fn a_search_finds_only_allowed_actions_and_shows_them_as_text() {
    let tools =
        [described("send_mail", "Send <b>mail</b>"), described("wipe_mail", "Wipe mail"), Tool::new("echo")];
    let scene = Scene::of(tools).await;
    scene.change_server(json!({"allow": ["send_mail", "echo"]})).await;
    let (member, id) = Visitor::member(&scene).await;
    let found = member.get("/playground?query=mail").await;
    found.assert_page(200, &escaped("Send <b>mail</b>"));
    assert!(!found.text.contains("wipe_mail") && !found.text.contains("fixture.echo"), "{found:?}");
    member.get("/playground").await.assert_page(200, "fixture.echo");
    member.post("/playground/action?name=fixture.wipe_mail", &[]).await.assert_page(404, "no such action");

    scene.admin.patch(&format!("/members/{id}"), json!({"permissions": []})).await.ok();
    member.get("/playground").await.assert_page(403, "mcp:use");
}

#[tokio::test]
async fn a_form_makes_the_exact_arguments_that_are_shown_and_sent() {
    let schema = r#"{"type":"object","required":["text"],"properties":{
        "text":{"type":"string"},"id":{"type":"integer"},"price":{"type":["number","null"]},
        "dry":{"anyOf":[{"type":"boolean"},{"type":"null"}]},"size":{"enum":["s",2]},
        "tags":{"type":"array"},"unused":{"type":"string"}}}"#;
    let definition = format!(r#"{{"name":"order","inputSchema":{}}}"#, schema.replace('\n', ""));
    let scene = Scene::of([Tool::defined(definition)]).await;
    let (admin, form) = (Visitor::admin(&scene).await, "/playground/action?name=fixture.order");
    let page = admin.get(form).await;
    for control in
        [r#"<input name="field.price""#, r#"<select name="field.dry""#, r#"<option value="&#34;s&#34;">s<"#]
    {
        page.assert_page(200, control);
    }
    for (field, typed, fault) in [
        ("field.id", "[1]", "id: expected a number"),
        ("field.id", "1.5", "arguments/id"),
        ("field.tags", r#"[],"id":1"#, "tags: this is not JSON"),
        ("whole", "{}", "is a required property"),
    ] {
        let refused = admin.post(form, &[(field, typed)]).await;
        refused.assert_page(422, fault);
        refused.assert_page(422, &escaped(typed));
    }

    let typed = [
        ("field.text", "a\r\n<b>\u{202e}"),
        ("field.id", "12345678901234567891"),
        ("field.price", " 1.10"),
        ("field.dry", "false"),
        ("field.size", r#""s""#),
        ("field.tags", "[ 1.0 ]"),
        ("field.unused", ""),
    ];
    let exact = r#"{"text":"a\n<b>\u202e","id":12345678901234567891,"price":1.10,"dry":false,"size":"s","tags":[1.0]}"#;
    let waiting = admin.review("order", &typed).await;
    waiting.assert_shows(
        r#"{
  "text": "a\n<b>\u202e",
  "id": 12345678901234567891,
  "price": 1.10,
  "dry": false,
  "size": "s",
  "tags": [
    1.0
  ]
}"#,
    );
    assert!(sent(&scene).is_empty());
    waiting.decide(true).await.assert_shows("Done");
    assert_eq!(sent(&scene), [exact.replace(r"\u202e", "\u{202e}")]);
}

#[tokio::test]
async fn only_the_approved_action_is_sent_and_only_once() {
    let scene = Scene::start().await;
    let ((member, _), admin) = (Visitor::member(&scene).await, Visitor::admin(&scene).await);
    let first = member.review("echo", &[("whole", r#"{"n":1}"#)]).await;
    let twin = member.review("echo", &[("whole", r#"{"n":1}"#)]).await;
    let second = member.review("echo", &[("whole", r#"{"n":2}"#)]).await;

    let (decision, approve) = (format!("{}/decision", first.url), first.approval());
    let fields = [("approval", &*approve), ("granted", "true")];
    assert_eq!(admin.get(&first.url).await.status, 404);
    assert_eq!(admin.post(&decision, &fields).await.status, 404);
    assert_eq!(member.browser.post(&format!("{}{decision}", member.origin), &fields).await.status, 403);
    member.post(&format!("{}/decision", second.url), &fields).await;
    assert!(sent(&scene).is_empty());

    let clicks = tokio::join!(first.decide(true), first.decide(true));
    clicks.0.assert_shows("Done");
    clicks.1.assert_shows("Done");
    twin.decide(true).await.assert_shows("is used already");
    second.decide(false).await.assert_shows("Rejected");
    second.decide(true).await.assert_shows("Rejected");
    assert_eq!(sent(&scene), [r#"{"n":1}"#]);

    let activity = |page: &Reply| format!("session={}", &page.text.split_once("?session=").unwrap().1[..43]);
    let asked = json!(["denied", "approval_required"]);
    scene.ended(&activity(&first.page)).await;
    assert_eq!(scene.outcomes(&activity(&first.page)).await, json!([["ok", null], asked]));
    assert_eq!(
        scene.outcomes(&activity(&second.page)).await,
        json!([["denied", "approval_rejected"], asked])
    );
    let report: Value =
        serde_json::from_str(&scene.gateway.cli(&["audit", "verify", "--json"]).await).unwrap();
    assert_eq!((&report["intact"], &report["unverifiable"]["count"]), (&json!(true), &json!(0)), "{report}");

    let secret = member.browser.cookies.lock()["toolgate"].clone();
    for path in ["/mcp", "/mcp/tools", "/v1/chat/completions"] {
        let request = HTTP.post(format!("{}{path}", member.origin)).bearer_auth(&secret);
        assert_eq!(Reply::to(request.body(r#"{"model":"any"}"#)).await.status, 401, "{path}");
    }
}

#[tokio::test]
async fn an_admins_rules_still_apply() {
    let scene = Scene::start().await;
    let (member, _) = Visitor::member(&scene).await;
    scene
        .set_rule("small", json!({"arguments": {"condition": "size(args) < 1", "message": "Too many"}}))
        .await
        .ok();
    scene.set_rule("ask", json!({"approval": {"second_person": true}})).await.ok();
    member.review("echo", &[("whole", r#"{"n":1}"#)]).await.assert_shows("Too many");

    let waiting = member.review("echo", &[]).await;
    waiting.decide(true).await.assert_shows("An admin other than you");
    scene.approve(&waiting.approval()).await.ok();
    waiting.decide(false).await.assert_shows("Rejected");
    assert_eq!(scene.ended("").await["reason"], "approval_rejected");
    let left = member.review("echo", &[]).await;
    assert_ne!(left.approval(), waiting.approval());
    scene.approve(&left.approval()).await.ok();
    // The admin's approval is still unspent, and the member is asked all the same.
    let again = member.review("echo", &[]).await;
    assert!(sent(&scene).is_empty());
    again.decide(true).await.assert_shows("Done");

    let revoked = member.review("echo", &[]).await;
    scene.approve(&revoked.approval()).await.ok();
    scene.change_server(json!({"allow": []})).await;
    revoked.decide(true).await.assert_shows("Not sent");
    assert_eq!(sent(&scene), ["{}"]);
}

#[tokio::test]
async fn rejecting_does_not_spend_another_approval_of_the_same_call() {
    let scene = Scene::start().await;
    let (member, _) = Visitor::member(&scene).await;
    let earlier = member.review("echo", &[]).await;
    scene.set_rule("ask", json!({"approval": {"second_person": true}})).await.ok();
    let later = member.review("echo", &[]).await;
    assert_ne!(earlier.approval(), later.approval());
    scene.approve(&later.approval()).await.ok();
    earlier.decide(false).await.assert_shows("Rejected");
    assert!(sent(&scene).is_empty());
    assert_eq!(scene.ended("").await["reason"], "approval_rejected");
    assert_eq!(scene.admin.get(&format!("/approvals/{}", later.approval())).await.ok()["status"], "approved");
}

#[tokio::test]
async fn arguments_are_indented_outside_their_strings_and_to_a_bounded_depth() {
    let scene = Scene::start().await;
    let admin = Visitor::admin(&scene).await;
    let whole = r#"{"z" : "é,\"{[:\\", "a":[ ],"b":{},"c":[[[[[[[[1,{"d":2}]]]]]]]]}"#;
    let waiting = admin.review("echo", &[("whole", whole)]).await;
    let approval = admin.get(&format!("/approvals/{}", waiting.approval())).await;
    let start = r#"{
  "z": "é,\"{[:\\",
  "a": [],
  "b": {},
  "c": [
    [
"#;
    let deepest = format!("\n{:16}[1,{{\"d\":2}}]\n{:14}]\n", "", "");
    for part in [start, &deepest, "\n  ]\n}"] {
        waiting.assert_shows(part);
        approval.assert_page(200, &escaped(part));
    }
}

#[tokio::test]
async fn a_rejected_action_can_be_asked_for_again_and_counts_once_in_its_session() {
    let scene = Scene::start().await;
    let (member, _) = Visitor::member(&scene).await;
    member.review("echo", &[]).await.decide(false).await.assert_shows("Rejected");
    member.review("echo", &[]).await.decide(true).await.assert_shows("Done");
    assert_eq!(sent(&scene), ["{}"]);
    let sessions = scene.admin.get("/sessions").await.ok();
    assert_eq!([&sessions["items"][0]["tool_calls"], &sessions["items"][1]["tool_calls"]], [1, 1]);
}

#[tokio::test]
async fn a_result_is_text_and_plain_images() {
    let image = |kind| json!({"type": "image", "mimeType": kind, "data": "aGk="});
    let content = [json!({"type": "text", "text": "<script>"}), image("image/svg+xml"), image("image/png")];
    let result = Behaviour::Result(json!({"content": content}).to_string());
    let scene = Scene::of([Tool::new("draw").does(result)]).await;
    let admin = Visitor::admin(&scene).await;
    let done = admin.review("draw", &[]).await.decide(true).await;
    done.assert_shows("<script>");
    let image = admin.get(&done.page.attribute(r#"class="result" src"#)).await;
    assert_eq!((image.header("content-type"), &*image.text), ("image/png", "hi"));
    assert_eq!(admin.get(&format!("{}/images/0/1", done.url)).await.status, 404);
}
