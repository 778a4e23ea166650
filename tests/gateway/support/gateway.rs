//! The real program, started in a folder of its own with its private nats-server.

use std::{
    fs,
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    agent::Agent,
    api::Api,
    upstream::FixtureUpstream,
    wait::{DEADLINE, within_deadline},
};

pub struct TestGateway {
    /// A restart keeps it.
    pub url: String,
    /// The flags of `serve`, for the next start.
    pub flags: Vec<String>,
    /// The environment, for the next start and for the CLI.
    pub variables: Vec<(String, String)>,
    /// A command that runs the program in its own stead.
    pub wrapper: Vec<String>,
    process: Option<Child>,
    folder: TempDir,
}

impl TestGateway {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn start_with(flags: &[&str]) -> Self {
        let mut gateway = Self::prepare(flags);
        gateway.launch().await;
        gateway
    }

    /// Not started yet.
    pub fn prepare(flags: &[&str]) -> Self {
        Self {
            url: "http://127.0.0.1:0".into(),
            flags: flags.iter().map(ToString::to_string).collect(),
            variables: vec![
                ("ALLOW_INSECURE_MCP".into(), "true".into()),
                ("TOOLGATE_LOG".into(), "trace".into()),
                ("TOOLGATE_SEARCH_MODEL".into(), "off".into()),
            ],
            wrapper: Vec::new(),
            process: None,
            folder: TempDir::new().unwrap(),
        }
    }

    /// Starts the program, and waits until it says that it listens.
    pub async fn launch(&mut self) {
        assert!(self.launch_within(DEADLINE).await, "the gateway did not start:\n{}", self.log());
    }

    /// False if it exits or the time runs out first.
    pub async fn launch_within(&mut self, limit: Duration) -> bool {
        let log = fs::OpenOptions::new().create(true).append(true).open(self.log_file()).unwrap();
        let mut serve = self.command(&["serve", "--listen", self.url.trim_start_matches("http://")]);
        let mut process = serve.args(&self.flags).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let Ok(Ok(Some(first))) = tokio::time::timeout(limit, lines.next_line()).await else { return false };
        self.url = first.strip_prefix("toolgate is listening on ").unwrap().into();
        self.process = Some(process);
        true
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub async fn exited(&mut self) -> std::process::ExitStatus {
        within_deadline("the gateway to exit", self.process.take().unwrap().wait()).await.unwrap()
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.exited().await.success(), "{}", self.log());
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.launch().await;
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// All that the program has written to standard error, over every start.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log_file()).unwrap()
    }

    /// The program, with this gateway's data folder and none of the developer's own settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let words: Vec<_> =
            self.wrapper.iter().map(String::as_str).chain([env!("CARGO_BIN_EXE_toolgate")]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH"));
        command.envs(self.variables.iter().cloned()).env("TOOLGATE_DATA_DIR", self.data_dir());
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        within_deadline("a command", self.command(arguments).output()).await.unwrap()
    }

    /// What a command that must succeed prints.
    pub async fn cli(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).await;
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn api(&self, token: &str) -> Api {
        Api::new(&self.url, token)
    }

    pub fn admin(&self) -> Api {
        self.api(fs::read_to_string(self.data_dir().join("admin-token")).unwrap().trim())
    }

    /// Adds a server that is open to everyone, with all of its tools allowed.
    pub async fn add_server(&self, name: &str, upstream: &FixtureUpstream) {
        let server = json!({"name": name, "url": upstream.url(), "projects": "all", "allow": "all"});
        assert_eq!(self.admin().post("/servers", server).await.ok()["status"], "ready");
    }

    /// An agent of the admin's, with a new token and an open session.
    pub async fn agent(&self) -> Agent {
        Agent::connect(&self.url, &self.admin().issue(json!({"kind": "mcp"})).await.secret).await
    }

    pub fn log_file(&self) -> PathBuf {
        self.folder.path().join("stderr")
    }
}

impl Drop for TestGateway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.log_file()).unwrap_or_default());
        }
    }
}
