//! The HTTP API, as one token's holder uses it.

use std::sync::LazyLock;

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

/// Setting up TLS reads the system's certificates, so it is done once. Connections are not pooled,
/// since each test has a runtime of its own.
pub static HTTP: LazyLock<reqwest::Client> =
    LazyLock::new(|| toolgate::upstream::http_client().no_proxy().pool_max_idle_per_host(0).build().unwrap());

#[derive(Clone)]
pub struct Api {
    url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub struct Token {
    pub id: String,
    pub secret: String,
}

impl Api {
    pub fn new(gateway_url: &str, token: &str) -> Self {
        Self { url: format!("{gateway_url}/api/v1"), token: token.into() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        HTTP.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn put(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::PUT, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// Returns the new member's id.
    pub async fn add_member(&self, member: Value) -> String {
        self.post("/members", member).await.ok()["id"].as_str().unwrap().into()
    }

    pub async fn issue(&self, mut token: Value) -> Token {
        token.as_object_mut().unwrap().entry("name").or_insert(json!("test"));
        let issued = self.post("/tokens", token).await.ok();
        Token { id: issued["id"].as_str().unwrap().into(), secret: issued["token"].as_str().unwrap().into() }
    }

    /// The first page of Activity for a query string.
    pub async fn activity(&self, query: &str) -> Vec<Value> {
        serde_json::from_value(self.get(&format!("/activity?{query}")).await.ok()["items"].take()).unwrap()
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.timeout(super::wait::DEADLINE).send().await?;
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await?,
        })
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.json()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}")).to_str().unwrap()
    }
}
