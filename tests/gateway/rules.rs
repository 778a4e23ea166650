//! Rules on calls.

mod approvals;
mod arguments;
mod fleet;
mod keys;
mod rates;
mod setting;

use async_nats::HeaderMap;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{api::Reply, gateway::TestGateway, scene::Scene};

const APPROVALS: &str = "TOOLGATE_APPROVALS";

impl Scene {
    pub async fn set_rule(&self, name: &str, rule: Value) -> Reply {
        Reply::to(self.admin.request(Method::PUT, &format!("/rules/{name}")).json(&rule)).await
    }

    /// The id in the link of an `approval_required`.
    #[track_caller]
    pub fn approval_in(&self, reply: &Reply) -> String {
        let link = format!("{}/approvals/", self.gateway.url);
        reply.assert_refusal("approval_required", &link);
        reply.text.split_once(&link).unwrap().1[..36].into()
    }

    pub async fn approve(&self, id: &str) -> Reply {
        self.admin.post(&format!("/approvals/{id}/approve"), json!({})).await
    }
}

/// Publishes each message of a stream again, as anyone with access to NATS could.
async fn copy_entries(gateway: &TestGateway, stream: &str) {
    let streams = gateway.streams().await;
    for message in streams.entries(stream).await {
        streams.publish(&message.subject, HeaderMap::new(), message.payload.to_vec()).await;
    }
}
