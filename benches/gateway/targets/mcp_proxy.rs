//! mcp-proxy, another MCP gateway, with no authentication, audit or validation.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    process::Stdio,
};

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{BASELINE, Server, Target, free_address};
use crate::{
    load::Route,
    support::{
        agent::{Agent, message},
        api::{HTTP, Reply},
        wait::until,
    },
};

const CALL: [&str; 3] = [r#"{"name":"bench/"#, r#"","arguments":"#, "}"];

struct Proxy {
    _process: Child,
    _folder: TempDir,
}

impl Server for Proxy {}

pub async fn start(upstream: SocketAddr) -> Result<Target> {
    let (address, folder) = (free_address()?, TempDir::new()?);
    let config = format!(
        r#"proxy = {{ name = "bench", separator = "/", listen = {{ host = "127.0.0.1", port = {} }} }}
        backends = [{{ name = "bench", transport = "http", url = "http://{upstream}/mcp" }}]
        observability = {{ audit = false, log_level = "error" }}"#,
        address.port()
    );
    fs::write(folder.path().join("proxy.toml"), config)?;
    let mut command = Command::new("mcp-proxy");
    command.args(["--config", "proxy.toml"]).current_dir(&folder).stdout(Stdio::null()).kill_on_drop(true);
    let process = command.spawn().context("cannot start mcp-proxy; scripts/bench installs it")?;
    until("mcp-proxy to listen", async || TcpStream::connect(address).is_ok()).await;

    let endpoint = format!("http://{address}/");
    let client = json!({"name": "bench", "version": "0"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let welcome = Reply::to(HTTP.post(&endpoint).body(message("initialize", hello))).await;
    let agent = Agent { endpoint, token: "none".into(), session: welcome.header("mcp-session-id").into() };
    Reply::to(
        agent.request(Method::POST).json(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})),
    )
    .await;
    Ok(Target {
        name: BASELINE,
        route: Route::at(address, "/", &format!("mcp-session-id: {}\r\n", agent.session), CALL),
        processes: process.id().into_iter().collect(),
        server: Box::new(Proxy { _process: process, _folder: folder }),
    })
}
