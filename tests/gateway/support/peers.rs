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

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers");

pub fn node(arguments: &[&str]) -> Command {
    installed("node_modules/.installed");
    command(Path::new("node"), &[&["--import", "./webcrypto.js"], arguments].concat())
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

/// MCP's reference server, on loopback.
pub struct Everything {
    pub url: String,
    _process: Child,
}

impl Everything {
    pub async fn start() -> Self {
        let program = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";
        let mut server = node(&["--import", "./loopback.js", program, "streamableHttp"]);
        let mut process = server.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let announcement = async {
            loop {
                let line = lines.next_line().await.unwrap().expect("server-everything ended as it started");
                if let Some(port) = line.strip_prefix("listening on 127.0.0.1:") {
                    return format!("http://127.0.0.1:{port}/mcp");
                }
            }
        };
        let url = within_deadline("server-everything to listen on loopback", announcement).await;
        // It logs every request, and must not find the pipe full or closed.
        tokio::spawn(async move { copy(&mut lines.into_inner(), &mut sink()).await });
        Self { url, _process: process }
    }
}
