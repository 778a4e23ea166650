//! Finds the gateway and talks to its API.

use std::{fs, time::Duration};

use anyhow::{Context, bail};
use clap::Args;
use reqwest::{Method, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, value::RawValue};
use url::Url;

use super::{output, what_if::WhatIf};
use crate::{
    commands::bootstrap::ADMIN_TOKEN_VARIABLE,
    gateway::settings::{DataFolder, secret_variable, web_url},
    upstream::{http_client, is_loopback},
};

const DEFAULT_URL: &str = "http://127.0.0.1:7420";

#[derive(Args)]
#[command(next_help_heading = "Gateway")]
pub struct Target {
    /// The gateway's URL, with an API token in TOOLGATE_TOKEN [default: the one that runs in the data folder]
    #[arg(long, env = "TOOLGATE_URL", global = true, value_name = "URL", value_parser = web_url)]
    gateway: Option<Url>,
    /// Print the API's JSON instead of tables
    #[arg(long, env = "TOOLGATE_JSON", global = true, value_parser = clap::builder::FalseyValueParser::new())]
    pub json: bool,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: SecretString,
    pub json: bool,
    pub what_if: Option<WhatIf>,
}

/// A reply, kept as text too so that `--json` prints exactly what the API said.
pub struct Answer {
    text: Box<RawValue>,
    pub value: Value,
}

/// The gateway's reason for refusing a request.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Client {
    pub fn new(target: Target, data: &DataFolder) -> anyhow::Result<Self> {
        let from_folder =
            |file| Some(fs::read_to_string(data.path().ok()?.join(file)).ok()?.trim().to_owned());
        let own = from_folder(DataFolder::URL_FILE).and_then(|url| Url::parse(&url).ok());
        let base = target.gateway.or(own.clone()).map_or_else(|| DEFAULT_URL.parse(), Ok)?;
        let is_local = own.as_ref() == Some(&base) || is_loopback(&base);
        // The folder's token belongs to the folder's gateway. Another port may be a tunnel to anywhere.
        let is_own = own.is_some_and(|own| own.port() == base.port());
        let admin_token = || {
            let stored = from_folder(DataFolder::ADMIN_TOKEN_FILE).filter(|_| is_own);
            stored.map(Into::into).or_else(|| secret_variable(ADMIN_TOKEN_VARIABLE))
        };
        let token = secret_variable("TOOLGATE_TOKEN").or_else(|| is_local.then(admin_token)?).context(
            "no API token was found: start the gateway with `toolgate serve`, give its --data-dir, or set TOOLGATE_TOKEN",
        )?;
        let http = http_client().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
        let http = if is_local { http.no_proxy() } else { http }.build()?;
        Ok(Self { http, base, token, json: target.json, what_if: None })
    }

    pub async fn get(&self, path: &[&str]) -> anyhow::Result<Answer> {
        self.send(self.request(Method::GET, path)?).await
    }

    pub async fn delete(&self, path: &[&str]) -> anyhow::Result<Answer> {
        self.send(self.request(Method::DELETE, path)?).await
    }

    /// Sends the fields of `body` that are not null: flags that were left out change nothing.
    pub async fn submit(&self, method: Method, path: &[&str], mut body: Value) -> anyhow::Result<Answer> {
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        self.send(self.request(method, path)?.json(&body)).await
    }

    /// Each part of `path` stays one segment, whatever it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<reqwest::RequestBuilder> {
        // A URL cannot carry these, so the request would go to another route.
        if let Some(part) = path.iter().find(|part| matches!(**part, "" | "." | "..")) {
            bail!("{part:?} is not a name");
        }
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(path);
        if let Some(what_if) = self.what_if.as_ref().filter(|_| method != Method::GET) {
            let days = what_if.days.map(|days| ("days", days.to_string()));
            url.query_pairs_mut().append_pair("dry_run", "true").extend_pairs(days);
        }
        Ok(self.http.request(method, url).bearer_auth(self.token.expose_secret().trim()))
    }

    pub async fn send(&self, request: reqwest::RequestBuilder) -> anyhow::Result<Answer> {
        self.answer(self.respond(request).await?).await
    }

    /// A successful response, with its body still to be read.
    pub async fn stream(&self, request: reqwest::RequestBuilder) -> anyhow::Result<reqwest::Response> {
        self.accepted(self.respond(request).await?).await
    }

    /// The response, or the gateway's reason for refusing.
    pub async fn accepted(&self, response: reqwest::Response) -> anyhow::Result<reqwest::Response> {
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self.answer(response).await.err().context("the gateway refused the request")?)
    }

    async fn respond(&self, request: reqwest::RequestBuilder) -> anyhow::Result<reqwest::Response> {
        let response = request.send().await.map_err(reqwest::Error::without_url);
        response.with_context(|| {
            format!("cannot reach the gateway at {}; is `toolgate serve` running?", self.base)
        })
    }

    async fn answer(&self, response: reqwest::Response) -> anyhow::Result<Answer> {
        let status = response.status();
        let not_ours = || format!("{} answered {status}, but not as a toolgate does", self.base);
        let text: Box<RawValue> = response.json().await.ok().with_context(not_ours)?;
        let value: Value = serde_json::from_str(text.get())?;
        if !status.is_success() {
            bail!(Refusal(value["detail"].as_str().with_context(not_ours)?.into()));
        }
        Ok(Answer { text, value })
    }

    /// Whether `url` is one of this gateway's own MCP endpoints.
    pub fn serves(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let same_host = url.host() == self.base.host() || is_loopback(&url) && is_loopback(&self.base);
        let path = url.path().strip_prefix(self.base.path().trim_end_matches('/')).unwrap_or_default();
        same_host
            && url.port_or_known_default() == self.base.port_or_known_default()
            && path.split('/').nth(1) == Some("mcp")
    }

    /// Prints the outcome of several requests.
    pub fn report(&self, json: &Value, text: &str) -> anyhow::Result<()> {
        Ok(if self.json { output::print_json(&crate::json::raw(json)) } else { output::print(text) }?)
    }

    /// Prints the answer as JSON if that was asked for, and otherwise as `render` puts it.
    pub fn show(&self, answer: &Answer, render: impl FnOnce(&Value) -> String) -> anyhow::Result<()> {
        let rehearsed = |reply| self.what_if.as_ref()?.render(reply);
        let render = |reply| rehearsed(reply).unwrap_or_else(|| render(reply));
        Ok(if self.json { output::print_json(&answer.text) } else { output::print(&render(&answer.value)) }?)
    }
}
