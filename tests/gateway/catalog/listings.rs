//! When tools are listed, and listings that are large, odd or failing.

use serde_json::json;

use crate::support::{
    checks::{column, described, standings},
    scene::Scene,
    upstream::{Paging, Tool},
    wait::until,
};

#[tokio::test]
async fn the_timer_lists_again_and_records_only_a_change() {
    let scene = Scene::with_flags(&["--refresh-interval=100ms"], [Tool::new("old")]).await;
    let (before, listings) = (scene.revision().await, scene.upstream.received("tools/list").len());
    scene.upstream.wait_for("tools/list", listings + 2).await;
    assert_eq!(scene.revision().await, before);
    scene.upstream.configure(|settings| settings.tools = vec![Tool::new("new")]);
    until("the new tool", async || standings(&scene.server().await) == ["new allowed"]).await;
}

#[tokio::test]
async fn an_announcement_lists_again() {
    let scene = Scene::of([Tool::new("old")]).await;
    scene.upstream.wait_for("GET", 1).await;
    for name in ["new", "newer"] {
        scene.upstream.change_tools([Tool::new(name)]);
        until(name, async || standings(&scene.server().await) == [format!("{name} allowed")]).await;
    }
}

#[tokio::test]
async fn a_failed_listing_leaves_the_old_one_and_says_why() {
    let scene = Scene::with_flags(&["--list-timeout=2s"], [Tool::new("echo")]).await;
    scene.upstream.configure(|settings| settings.paging = Paging::Circular);
    scene.refresh().await.assert_problem(502, "listing_failed", "cursor");
    scene.upstream.configure(|settings| settings.paging = Paging::None);
    scene.upstream.hold("tools/list");
    scene.refresh().await.assert_problem(502, "listing_failed", "within 2s");
    let server = scene.server().await;
    assert!(
        server["status"] == "failing" && server["error"].as_str().unwrap().contains("within 2s"),
        "{server}"
    );
    scene.succeed(&scene.agent, "fixture.echo").await;
    scene.upstream.release();
    assert_eq!(scene.refresh().await.ok()["status"], "ready");
}

#[tokio::test]
async fn paged_large_and_odd_listings_are_taken_whole_but_for_an_invalid_tool() {
    let scene = Scene::of([]).await;
    let text = "word ".repeat(400);
    let large = scene.relist((0..1000).map(|number| described(&format!("tool{number}"), &text))).await;
    assert_eq!(standings(&large).len(), 1000);

    scene.upstream.configure(|settings| settings.paging = Paging::PagesOf(2));
    let long = "x".repeat(5000);
    let server = scene
        .relist([
            described("long", &long),
            described("markup", "<script>"),
            Tool::defined(json!({"name": "bare", "inputSchema": {"type": "object"}})),
            Tool::defined(json!({"name": "invalid", "inputSchema": {"type": 7}})),
            Tool::new("last"),
        ])
        .await;
    assert_eq!(column(server["tools"].as_array().unwrap(), "name"), ["bare", "last", "long", "markup"]);
    assert_eq!(column(server["set_aside"].as_array().unwrap(), "name"), ["invalid"]);
    assert_eq!(scene.agent.search(json!({"name": "fixture.long"})).await[0]["description"], long);
    scene.succeed(&scene.agent, "fixture.bare").await;
}
