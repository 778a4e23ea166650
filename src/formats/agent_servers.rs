//! `AGENT_MCP_SERVERS`: a JSON array of `{name, url, token_env?, transport?}`.

use anyhow::{Context, bail, ensure};
use secrecy::SecretString;
use serde_json::Value;

use super::{Variables, secrets};

const FIELDS: [&str; 4] = ["name", "url", "token_env", "transport"];

#[derive(Debug)]
pub struct AgentServer {
    pub name: String,
    /// Whoever connects checks it with `upstream::check_url`, which knows whether `http://` is permitted.
    pub url: String,
    /// `streamable-http` or `sse`.
    pub transport: &'static str,
    pub token: Option<SecretString>,
}

impl AgentServer {
    /// Reads one item of the array. No error repeats a value.
    pub fn read(item: &Value, variables: &mut Variables) -> anyhow::Result<Self> {
        const WRITTEN: &str = "a token must not be written into the array; name its variable in token_env";
        let fields = item.as_object().context("expected an object with name and url")?;
        if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            ensure!(!secrets::names_a_secret(unknown) && unknown != "headers", "{unknown}: {WRITTEN}");
            bail!("{unknown:.80}: unknown field; the fields are {}", FIELDS.join(", "));
        }
        let text = |name: &str| match &item[name] {
            Value::Null => Ok(None),
            Value::String(text) if !text.trim().is_empty() => Ok(Some(text.trim())),
            _ => bail!("{name}: expected text"),
        };
        let url = text("url")?.context("url is missing")?;
        ensure!(!secrets::is_written_in(url), "url: {WRITTEN}");
        ensure!(!url.contains("${"), "url: variables are not filled in here");
        let transport = match text("transport")? {
            None | Some("streamable-http") => "streamable-http",
            Some("sse") => "sse",
            Some(_) => bail!("transport: expected streamable-http or sse"),
        };
        let token = text("token_env")?.map(|name| variables.get(name)).transpose().context("token_env")?;
        let name = text("name")?.context("name is missing")?.into();
        Ok(Self { name, url: url.into(), transport, token: token.map(Into::into) })
    }
}
