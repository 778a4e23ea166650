//! The model endpoint, in front of a scripted provider.

mod budgets;
mod endpoint;
mod fleet;
mod keys;
mod timeline;

use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::{
    api::{HTTP, Reply, Token},
    gateway::TestGateway,
    provider::{FixtureProvider, MODEL},
    wait::within_deadline,
};

/// A gateway with one provider, and a key of the admin's.
struct Setup {
    gateway: TestGateway,
    provider: FixtureProvider,
    key: Token,
}

impl Setup {
    async fn start(key: Value) -> Self {
        let (gateway, provider) = (TestGateway::start().await, FixtureProvider::start([]).await);
        gateway.add_provider(&provider).await;
        Self { key: gateway.model_key(key).await, gateway, provider }
    }

    fn request(&self, key: &str, body: impl ToString) -> RequestBuilder {
        HTTP.post(format!("{}/v1/chat/completions", self.gateway.url)).bearer_auth(key).body(body.to_string())
    }

    async fn chat(&self, fields: Value) -> Reply {
        Reply::to(self.request(&self.key.secret, chat(fields))).await
    }

    /// A stream whose first chunk has arrived, while the provider holds back the rest.
    async fn begin_stream(&self) -> Response {
        self.provider.hold(true);
        let request = self.request(&self.key.secret, chat(json!({"stream": true})));
        let mut response = within_deadline("the headers", request.send()).await.unwrap();
        let first = within_deadline("the first chunk", response.chunk()).await.unwrap().unwrap();
        assert!(str::from_utf8(&first).unwrap().contains("Hello"));
        response
    }

    async fn spending(&self) -> Value {
        let tokens = self.gateway.admin().get("/tokens").await.ok();
        let mut keys = tokens["items"].as_array().unwrap().iter();
        keys.find(|key| key["id"] == self.key.id).unwrap()["spending"].clone()
    }
}

fn chat(mut fields: Value) -> Value {
    fields.as_object_mut().unwrap().entry("model").or_insert(json!(MODEL));
    fields["messages"] = json!([{"role": "user", "content": "Hi"}]);
    fields
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, code: &str, cause: &str) {
    let error = &reply.json()["error"];
    assert_eq!((reply.status, &error["code"]), (status, &json!(code)), "{reply:?}");
    assert!(error["type"].is_string() && error["message"].as_str().unwrap().contains(cause), "{reply:?}");
}
