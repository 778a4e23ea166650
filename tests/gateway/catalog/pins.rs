//! What happens when a server changes a tool that is allowed.

use serde_json::{Value, json};

use crate::support::{
    checks::{described, standings},
    scene::Scene,
    upstream::Tool,
};

#[tokio::test]
async fn a_changed_tool_is_followed_under_all_and_held_when_chosen() {
    let version = |text| [described("edit", text), Tool::new("same")];
    let scene = Scene::of(version("one")).await;
    let agent = &scene.agent;
    agent.select("fixture.edit").await;
    agent.select("fixture.same").await;
    scene.relist(version("two")).await;
    assert_eq!(scene.attempt(agent, "fixture.edit").await, "search_required denied selection_changed");
    scene.succeed(agent, "fixture.edit").await;

    scene.change_server(json!({"allow": ["edit", "same"]})).await;
    let read = scene.relist(version("three")).await;
    assert_eq!(standings(&read), ["edit held", "same allowed"]);
    assert_eq!(scene.attempt(agent, "fixture.edit").await, "search_required denied definition_held");
    assert!(agent.search(json!({"name": "fixture.edit"})).await.is_empty());
    let tool = scene.admin.get("/servers/fixture/tools").await.ok()["items"][0].take();
    assert_eq!([&tool["pinned"]["description"], &tool["definition"]["description"]], ["two", "three"]);

    // Neither dropping the tool for a while nor an edit of the allow-list gets past the pin.
    scene.relist([Tool::new("same")]).await;
    scene.relist(version("four")).await;
    let current = scene.change_server(json!({"allow": ["edit", "same", "later"]})).await;
    assert_eq!((standings(&current), &current["unlisted"]), (standings(&read), &json!(["later"])));

    let accept = async |server: &Value| {
        scene
            .admin
            .post("/servers/fixture/accept", json!({"tools": {"edit": server["tools"][0]["digest"]}}))
            .await
    };
    accept(&read).await.assert_problem(400, "invalid_request", "read it again");
    assert_eq!(standings(&accept(&current).await.ok()), ["edit allowed", "same allowed"]);
    assert_eq!(scene.attempt(agent, "fixture.edit").await, "search_required denied selection_changed");
    scene.succeed(agent, "fixture.edit").await;
    assert_eq!(scene.attempt(agent, "fixture.same").await, "ok ok");
}
