//! Who may use which model, and where a provider's key may go.

use serde_json::json;

use super::{Setup, assert_error, chat};
use crate::support::{
    api::{HTTP, Reply},
    checks::column,
    provider::{FixtureProvider, MODEL},
};

#[tokio::test]
async fn a_model_key_opens_its_models_and_no_other_door() {
    let setup = Setup::start(json!({"models": [MODEL]})).await;
    let (admin, url, key) = (setup.gateway.admin(), &setup.gateway.url, &setup.key.secret);
    let listed = Reply::to(HTTP.get(format!("{url}/v1/models")).bearer_auth(key)).await.ok();
    assert_eq!(column(listed["data"].as_array().unwrap(), "id"), [MODEL]);
    for model in ["unpriced", "invented"] {
        assert_error(&setup.chat(json!({"model": model})).await, 404, "model_not_found", "/v1/models");
    }
    for other in [&admin.token, &admin.issue(json!({"kind": "mcp"})).await.secret] {
        assert_error(
            &Reply::to(setup.request(other, chat(json!({})))).await,
            401,
            "unauthorized",
            "kind model",
        );
    }
    assert_eq!(setup.gateway.api(key).get("/me").await.status, 401);
    assert_eq!(Reply::to(HTTP.post(format!("{url}/mcp")).bearer_auth(key).body("{}")).await.status, 401);
    assert_error(&Reply::to(HTTP.post(format!("{url}/v1/responses"))).await, 404, "not_found", "/v1/chat");

    setup.chat(json!({})).await.ok();
    admin.delete(&format!("/tokens/{}", setup.key.id)).await.ok();
    assert_error(&setup.chat(json!({})).await, 401, "unauthorized", "revoked");
    assert_error(&setup.chat(json!({"user": "a".repeat(200_000)})).await, 401, "unauthorized", "revoked");
    let denied = admin.activity("status=denied").await;
    assert_eq!(column(&denied[..2], "reason"), ["token_revoked"; 2]);
    assert_eq!(setup.provider.requests().len(), 1);
    setup.gateway.cli(&["audit", "verify"]).await;
}

#[tokio::test]
async fn a_key_is_an_admins_to_give_and_follows_its_members_rights() {
    let setup = Setup::start(json!({})).await;
    let admin = setup.gateway.admin();
    let member = admin.add_member(json!({"name": "member-1"})).await;
    let own = setup.gateway.api(&admin.issue(json!({"kind": "api", "member": member})).await.secret);
    let asked = own.post("/tokens", json!({"kind": "model", "name": "mine", "models": "all"})).await;
    asked.assert_problem(403, "forbidden", "admin");

    let membership = format!("/projects/ops/members/{member}");
    admin.post("/projects", json!({"name": "ops"})).await.ok();
    admin.put(&membership).await.ok();
    let key = setup.gateway.model_key(json!({"member": member, "project": "ops"})).await.secret;
    let ask = || Reply::to(setup.request(&key, chat(json!({}))));
    ask().await.ok();
    admin.delete(&membership).await.ok();
    assert_error(&ask().await, 403, "forbidden", "project");
    admin.patch(&format!("/members/{member}"), json!({"permissions": ["mcp:use"]})).await.ok();
    assert_error(&ask().await, 403, "forbidden", "model:use");
}

#[tokio::test]
async fn a_stored_key_never_goes_to_a_new_origin() {
    let (setup, other) = (Setup::start(json!({})).await, FixtureProvider::start([]).await);
    let admin = setup.gateway.admin();
    let moved = admin.patch("/providers/fixture", json!({"base_url": other.url})).await;
    moved.assert_problem(400, "invalid_request", "never sent to a new origin");
    admin.patch("/providers/fixture", json!({"base_url": other.url, "api_key": null})).await.ok();
    setup.chat(json!({})).await.ok();
    assert!(!other.requests()[0].headers.contains_key("authorization"));

    let twin = json!({"name": "twin", "base_url": other.url, "models": [{"name": MODEL}]});
    admin.post("/providers", twin).await.assert_problem(409, "already_exists", "at fixture");
    admin.delete("/providers/fixture").await.ok();
    assert_eq!(setup.chat(json!({})).await.status, 404);
}
