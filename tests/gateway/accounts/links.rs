//! Whom a connect link, and the provider's answer, work for.

use serde_json::json;

use super::{Kind, Provider, scene_with};
use crate::support::browser::Browser;

#[tokio::test]
async fn a_connect_link_works_once_for_the_member_who_asked() {
    let provider = Provider::start(Kind::Notion).await;
    let scene = scene_with(&provider, &[]).await;
    let member = scene.person("member").await;
    let (own, other) = (Browser::signed_in(&member.api).await, Browser::signed_in(&scene.admin).await);
    let listed = member.agent.helper("connections", json!({"server": "own"})).await.text_block();
    let link = listed["servers"][0]["link"].as_str().unwrap();

    Browser::default().get(link).await.assert_page(401, "toolgate login");
    other.get(link).await.assert_page(400, "another member");
    own.get(&link.replace("link=", "link=1")).await.assert_page(400, "expired");
    own.post(link, &[("csrf", "guessed")]).await.assert_page(403, "form");

    let answer = own.consent(link).await;
    own.get(link).await.assert_page(400, "used already");
    other.get(&answer).await.assert_page(400, "no connection");
    own.get(&answer.replace("state=own.", "state=own.x")).await.assert_page(400, "no connection");
    own.get(&answer.replace("iss=http", "iss=https")).await.assert_page(502, "does not name");
    own.get(&answer.replace("iss=", "other=")).await.assert_page(502, "does not name");
    own.get(&answer.replace("code=", "error=")).await.assert_page(400, "declined");
    own.get(&answer).await.assert_page(200, "Connected to own");
    own.get(&answer).await.assert_page(400, "no connection");
    assert_eq!(
        [member.api.account("status").await, scene.admin.account("status").await],
        ["connected", "not_connected"]
    );

    provider.token_for("pasted");
    other
        .submit(&scene.admin.account("link").await, &[("token", "token-of-pasted"), ("email", "")])
        .await
        .assert_page(200, "Connected");
    scene.succeed(&scene.agent, "own.whoami").await;
}
