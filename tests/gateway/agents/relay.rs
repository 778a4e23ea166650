//! A hosted agent as one of the gateway's servers, and its history in the gateway's API.

use super::{
    examples::PYTHON,
    hosted::{Hosted, TOKEN},
    *,
};
use crate::support::{browser::Browser, checks::column, scene::Scene};

#[tokio::test]
async fn the_gateway_calls_an_agents_tools_and_relays_its_history() {
    let (scene, mut hosted) = tokio::join!(Scene::start(), Hosted::python(PYTHON, Vec::new()));
    let (admin, path) = (&scene.admin, "/servers/counter/invocations");
    let auth = |token| json!({"type": "shared", "token": token});
    let url = format!("{}/mcp", hosted.url);
    let server =
        json!({"name": "counter", "url": url, "auth": auth(TOKEN), "projects": "all", "allow": "all"});
    admin.post("/servers", server).await.ok();
    scene.agent.select("counter.count_words").await;
    let counted = scene.agent.execute("counter.count_words", json!({"text": "a b"})).await;
    assert_eq!(counted.text_block(), json!({"words": 2}));
    let failed = hosted.invoke("{}").await;

    let ring = hosted.invocations().await;
    assert_eq!(column(&ring, "kind"), ["invoke", "tool_call"]);
    assert_eq!(admin.get(path).await.ok(), json!({"items": ring}));
    assert_holds(
        scene.gateway.cli(&["server", "invocations", "counter"]).await,
        failed.header("x-invocation-id"),
    );
    let history = format!("{}/invocations?server=counter", scene.gateway.url);
    let page = Browser::signed_in(admin).await.get(&history).await;
    column(&ring, "id").iter().for_each(|id| page.assert_page(200, id));
    scene.person("auditor").await.api.get(path).await.ok();
    scene.person("member").await.api.get(path).await.assert_problem(403, "forbidden", "admins and auditors");
    admin.get("/servers/fixture/invocations").await.assert_problem(409, "not_an_agent", "/invocations");

    admin.patch("/servers/counter", json!({"auth": auth("wrong")})).await.ok();
    admin.get(path).await.assert_problem(502, "agent_unavailable", "refused the credential");
    hosted.process.take().unwrap().kill().await.unwrap();
    admin.get(path).await.assert_problem(502, "agent_unavailable", "could not be fetched");
}
