//! As much of a browser as the sign-in and connect pages need: cookies, redirects and forms.

use std::{collections::BTreeMap, sync::LazyLock};

use parking_lot::Mutex;
use reqwest::{RequestBuilder, redirect::Policy};
use serde_json::json;
use url::Url;

use super::api::{Api, Reply};

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    toolgate::upstream::http_client()
        .no_proxy()
        .redirect(Policy::none())
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
});

#[derive(Default)]
pub struct Browser {
    pub cookies: Mutex<BTreeMap<String, String>>,
}

impl Browser {
    pub async fn signed_in(api: &Api) -> Self {
        let (browser, link) = (Self::default(), api.sign_in_link().await);
        assert_eq!(browser.post(&link, &[]).await.status, 303);
        browser
    }

    pub async fn get(&self, url: &str) -> Reply {
        self.send(HTTP.get(url)).await
    }

    pub async fn post(&self, url: &str, form: &[(&str, &str)]) -> Reply {
        self.send(HTTP.post(url).form(form)).await
    }

    /// Loads a page, and sends its form with these fields.
    pub async fn submit(&self, url: &str, fields: &[(&str, &str)]) -> Reply {
        let csrf = self.get(url).await.attribute(r#"name="csrf" value"#);
        self.post(url, &[fields, &[("csrf", &csrf)]].concat()).await
    }

    /// Follows a connect link through the provider, and returns the address that it sends the browser back to.
    pub async fn consent(&self, link: &str) -> String {
        let mut url: Url = self.submit(link, &[]).await.attribute(r#"id="provider" href"#).parse().unwrap();
        while url.path() != "/oauth/callback" {
            url = url.join(self.get(url.as_str()).await.header("location")).unwrap();
        }
        url.into()
    }

    pub async fn connect(&self, link: &str) {
        self.get(&self.consent(link).await).await.assert_page(200, "Connected to");
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        let cookies: Vec<_> =
            self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = Reply::to(request.header("cookie", cookies.join("; "))).await;
        for cookie in reply.headers.get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.lock().insert(name.into(), value.into());
        }
        reply
    }
}

impl Api {
    pub async fn sign_in_link(&self) -> String {
        self.post("/login", json!({})).await.ok()["link"].as_str().unwrap().into()
    }
}

impl Reply {
    #[track_caller]
    pub fn assert_page(&self, status: u16, words: &str) {
        assert!(
            self.status == status && self.text.contains(words),
            "expected {status} and {words}: {self:?}"
        );
    }

    #[track_caller]
    pub fn attribute(&self, name: &str) -> String {
        let (_, rest) =
            self.text.split_once(&format!("{name}=\"")).unwrap_or_else(|| panic!("no {name}: {self:?}"));
        rest.split('"').next().unwrap().replace("&#38;", "&")
    }
}
