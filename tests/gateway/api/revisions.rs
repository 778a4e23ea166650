//! Revisions, and `If-Match`.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{api::Reply, scene::Scene};

#[tokio::test]
async fn if_match_guards_every_change() {
    let scene = Scene::of([]).await;
    let member = scene.person("member").await;
    scene.project("alpha", &[]).await;
    let (own, membership) =
        (format!("/members/{}", member.id), format!("/projects/alpha/members/{}", member.id));
    for (read, method, path, body) in [
        ("/settings", Method::PATCH, "/settings", json!({"retention_days": 7})),
        ("/servers/fixture", Method::PATCH, "/servers/fixture", json!({"allow": []})),
        ("/servers/fixture", Method::DELETE, "/servers/fixture", json!({})),
        ("/projects/alpha", Method::PUT, &membership, json!({})),
        ("/projects/alpha", Method::DELETE, "/projects/alpha", json!({})),
        (&own, Method::PATCH, &own, json!({"name": "renamed"})),
        (&own, Method::DELETE, &own, json!({})),
    ] {
        let send = async |tag: &str| {
            Reply::to(scene.admin.request(method.clone(), path).header("if-match", tag).json(&body)).await
        };
        let (current, before) = (scene.admin.get(read).await, scene.revision().await);
        let revision = current.ok()["revision"].as_u64().unwrap();
        for wrong in [revision - 1, before + 1] {
            send(&format!("\"{wrong}\"")).await.assert_problem(
                412,
                "revision_mismatch",
                &revision.to_string(),
            );
        }
        send("soon").await.assert_problem(400, "invalid_request", "If-Match");
        assert_eq!(send(current.header("etag")).await.ok()["revision"], before + 1, "{method} {path}");
    }
}

#[tokio::test]
async fn of_racing_changes_to_one_revision_exactly_one_wins() {
    let scene = Scene::of([]).await;
    let tag = scene.server().await["revision"].to_string();
    let replies = join_all((0..8).map(|racer| {
        let request = scene.admin.request(Method::PATCH, "/servers/fixture").header("if-match", &tag);
        Reply::to(request.json(&json!({"description": format!("racer {racer}")})))
    }))
    .await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!((won.len(), lost.iter().filter(|reply| reply.status == 412).count()), (1, 7));
    assert_eq!(scene.server().await["description"], won[0].json()["description"]);
}
