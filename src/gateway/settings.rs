//! What an operator chooses when starting the gateway.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::{ArgAction, Args, builder::RangedU64ValueParser};
use secrecy::SecretString;
use url::Url;

use crate::{browser::SsoSettings, catalog::Permitted, discovery::ModelSource, upstream::UpstreamLimits};

#[derive(Args, Debug)]
pub struct Settings {
    /// The address to listen on
    #[arg(long, env = "TOOLGATE_LISTEN", default_value = "127.0.0.1:7420")]
    pub listen: SocketAddr,
    /// The URL by which clients reach the gateway, if that is a host name or a proxy
    #[arg(long, env = "TOOLGATE_PUBLIC_URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// A NATS server with JetStream to keep the log in, instead of a private one; separate a cluster's by commas
    #[arg(long, env = "TOOLGATE_NATS_URL", hide_env_values = true)]
    pub nats_url: Option<SecretString>,
    #[command(flatten)]
    pub nats: crate::log::NatsSettings,
    /// A PostgreSQL database to keep Activity in, instead of a file in the data folder
    #[arg(long, env = "TOOLGATE_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<SecretString>,
    /// Permit http:// upstreams, for local development
    #[arg(long, env = "TOOLGATE_ALLOW_INSECURE_MCP", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", default_value_t = std::env::var("ALLOW_INSECURE_MCP").is_ok_and(|value| value == "true"))]
    pub allow_insecure_mcp: bool,
    /// Permit stdio servers. Every admin can then run any command on this machine, as the gateway's user
    #[arg(long, env = "TOOLGATE_ALLOW_COMMANDS")]
    pub allow_commands: bool,
    /// How often each server's tools are listed again
    #[arg(long, env = "TOOLGATE_REFRESH_INTERVAL", default_value = "5m", value_parser = duration)]
    pub refresh_interval: Duration,
    /// Where search gets its model: `hub` (Hugging Face), a folder, or `off` for lexical search alone
    #[arg(long, env = "TOOLGATE_SEARCH_MODEL", default_value = "hub", value_name = "SOURCE")]
    pub search_model: ModelSource,
    /// How long the upstream session of a member's own account stays open unused
    #[arg(long, env = "TOOLGATE_ACCOUNT_IDLE_TIMEOUT", default_value = "10m", value_parser = duration)]
    pub account_idle_timeout: Duration,
    #[command(flatten)]
    pub mirrors: crate::log::MirrorSettings,
    /// How long an access token lasts, for an MCP client that connected by OAuth
    #[arg(long, env = "TOOLGATE_APP_TOKEN_LIFETIME", default_value = "8h", value_parser = duration)]
    pub app_token_lifetime: Duration,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub sso: SsoSettings,
}

#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest request body
    #[arg(long, env = "TOOLGATE_MAX_REQUEST_BYTES", default_value_t = 16 << 20, value_parser = up_to(1 << 30))]
    pub max_request_bytes: usize,
    /// The largest reply from an upstream
    #[arg(long, env = "TOOLGATE_MAX_RESULT_BYTES", default_value_t = 64 << 20, value_parser = up_to(1 << 30))]
    pub max_result_bytes: usize,
    /// The deepest nesting in arguments and schemas
    #[arg(long, env = "TOOLGATE_MAX_JSON_DEPTH", default_value_t = 128, value_parser = up_to(256))]
    pub max_json_depth: usize,
    /// The most tools on one server
    #[arg(long, env = "TOOLGATE_MAX_TOOLS", default_value_t = 10_000, value_parser = up_to(100_000))]
    pub max_tools: usize,
    /// The most MCP and model requests in flight at once
    #[arg(long, env = "TOOLGATE_MAX_CALLS_IN_FLIGHT", default_value_t = 20_000, value_parser = up_to(10_000_000))]
    pub max_calls_in_flight: usize,
    /// The most open connections; at the limit, those that keep the gateway waiting are closed
    #[arg(long, env = "TOOLGATE_MAX_CONNECTIONS", default_value_t = crate::http::MAX_CONNECTIONS, value_parser = up_to(10_000_000))]
    pub max_connections: usize,
    /// The most open sessions for one token; beyond it, the least recently used one ends
    #[arg(long, env = "TOOLGATE_MAX_SESSIONS_PER_TOKEN", default_value_t = 1_000, value_parser = up_to(1_000_000))]
    pub max_sessions_per_token: usize,
    /// How long an upstream may take over a call
    #[arg(long, env = "TOOLGATE_CALL_TIMEOUT", default_value = "300s", value_parser = duration)]
    pub call_timeout: Duration,
    /// How long an upstream may take to list its tools
    #[arg(long, env = "TOOLGATE_LIST_TIMEOUT", default_value = "20s", value_parser = duration)]
    pub list_timeout: Duration,
    /// How long an unused selection lasts
    #[arg(long, env = "TOOLGATE_SELECTION_LIFETIME", default_value = "12h", value_parser = duration)]
    pub selection_lifetime: Duration,
    /// How long an unused session lasts
    #[arg(long, env = "TOOLGATE_CONTEXT_LIFETIME", default_value = "24h", value_parser = duration)]
    pub context_lifetime: Duration,
}

impl Settings {
    pub fn permitted(&self) -> Permitted {
        Permitted { insecure: self.allow_insecure_mcp, commands: self.allow_commands }
    }
}

impl Limits {
    pub fn upstream(&self) -> UpstreamLimits {
        let Self { max_result_bytes, max_tools, call_timeout, list_timeout, .. } = *self;
        UpstreamLimits { max_result_bytes, max_tools, call_timeout, list_timeout }
    }
}

/// The folder that holds the log, and the two files by which the CLI finds a local gateway.
#[derive(Args, Clone, Debug)]
pub struct DataFolder {
    /// The gateway's data folder [default: toolgate, in the user's data folder]
    #[arg(long, env = "TOOLGATE_DATA_DIR", global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl DataFolder {
    pub const ADMIN_TOKEN_FILE: &str = "admin-token";
    pub const URL_FILE: &str = "url";

    pub fn path(&self) -> anyhow::Result<PathBuf> {
        let default = || dirs::data_dir().map(|folder| folder.join("toolgate"));
        self.data_dir.clone().or_else(default).context("this user has no home folder: pass --data-dir")
    }
}

/// Secrets come only from the environment, since other users can read a command line.
pub fn secret_variable(name: &str) -> Option<SecretString> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(SecretString::from)
}

pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that starts with http:// or https://")
}

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    const TEN_YEARS: Duration = Duration::from_hours(10 * 366 * 24);
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!(
        !duration.is_zero() && duration <= TEN_YEARS,
        "expected more than zero and at most ten years"
    );
    Ok(duration)
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}
