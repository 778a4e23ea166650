//! The Playground, as a browser uses it.

mod actions;
mod chat;

use crate::support::{api::Reply, browser::Browser, scene::Scene};

/// A signed-in browser at the Playground.
struct Visitor {
    browser: Browser,
    origin: String,
}

/// A chat or a run, as its page was when it was loaded.
struct Shown<'a> {
    visitor: &'a Visitor,
    url: String,
    page: Reply,
}

impl Visitor {
    async fn admin(scene: &Scene) -> Self {
        Self { browser: Browser::signed_in(&scene.admin).await, origin: scene.gateway.url.clone() }
    }

    async fn member(scene: &Scene) -> (Self, String) {
        let person = scene.person("member").await;
        (
            Self { browser: Browser::signed_in(&person.api).await, origin: scene.gateway.url.clone() },
            person.id,
        )
    }

    async fn get(&self, path: &str) -> Reply {
        self.browser.get(&format!("{}{path}", self.origin)).await
    }

    async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let csrf = self.get("/").await.attribute(r#"name="csrf" value"#);
        self.browser.post(&format!("{}{path}", self.origin), &[fields, &[("csrf", &csrf)]].concat()).await
    }

    async fn follow(&self, reply: Reply) -> Shown<'_> {
        assert_eq!(reply.status, 303, "{reply:?}");
        let url = reply.header("location").trim_end_matches("#latest").to_owned();
        Shown { visitor: self, page: self.get(&url).await, url }
    }

    async fn review(&self, tool: &str, fields: &[(&str, &str)]) -> Shown<'_> {
        self.follow(self.post(&format!("/playground/action?name=fixture.{tool}"), fields).await).await
    }
}

impl<'a> Shown<'a> {
    fn approval(&self) -> String {
        self.page.attribute(r#"name="approval" value"#)
    }

    async fn decide(&self, granted: bool) -> Shown<'a> {
        let fields = [("approval", &*self.approval()), ("granted", &*granted.to_string())];
        let reply = self.visitor.post(&format!("{}/decision", self.url), &fields).await;
        self.visitor.follow(reply).await
    }

    #[track_caller]
    fn assert_shows(&self, text: &str) {
        self.page.assert_page(200, &escaped(text));
    }
}

fn escaped(text: &str) -> String {
    text.replace('"', "&#34;").replace('<', "&#60;").replace('>', "&#62;")
}

/// The arguments of each call that the upstream has seen.
fn sent(scene: &Scene) -> Vec<String> {
    scene.upstream.calls().into_iter().map(|call| call.arguments.unwrap().get().into()).collect()
}
