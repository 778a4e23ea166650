//! Other people's MCP programs, which `scripts/test` installs under `tests/peers`.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{
    io::{AsyncBufReadExt, BufReader, copy, sink},
    process::{Child, Command},
};

use super::wait::within_deadline;

pub const EVERYTHING: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";
pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers");

pub fn node(arguments: &[&str]) -> Command {
    installed("node_modules/.installed");
    command(Path::new("node"), &[&["--import", "./webcrypto.js"], arguments].concat())
}

/// The settings of a server that the gateway runs itself.
pub fn node_server(arguments: &[&str]) -> serde_json::Value {
    let arguments: Vec<_> =
        node(arguments).as_std().get_args().map(|word| word.display().to_string()).collect();
    serde_json::json!({"command": "node", "args": arguments, "cwd": FOLDER})
}

pub fn python(arguments: &[&str]) -> Command {
    command(&installed(".venv/.installed").with_file_name("bin/python"), arguments)
}

fn installed(marker: &str) -> PathBuf {
    let marker = Path::new(FOLDER).join(marker);
    assert!(marker.exists(), "the test peers are not installed: run scripts/test");
    marker
}

/// A peer sees none of the developer's environment, such as secrets and proxy settings.
fn command(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH" || name == "HOME"));
    command.args(arguments).current_dir(FOLDER).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// A Node server, on loopback.
pub struct HttpPeer {
    pub url: String,
    _process: Child,
}

impl HttpPeer {
    pub async fn start(program: &str, transport: &str) -> Self {
        let path = if transport == "sse" { "sse" } else { "mcp" };
        let mut server = node(&["--import", "./loopback.js", program, transport]);
        let mut process = server.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let announcement = async {
            loop {
                let line = lines.next_line().await.unwrap().expect("the server ended as it started");
                if let Some(port) = line.strip_prefix("listening on 127.0.0.1:") {
                    return format!("http://127.0.0.1:{port}/{path}");
                }
            }
        };
        let url = within_deadline("the server to listen on loopback", announcement).await;
        // It logs every request, and must not find the pipe full or closed.
        tokio::spawn(async move { copy(&mut lines.into_inner(), &mut sink()).await });
        Self { url, _process: process }
    }
}
