//! A hosted agent: the real program around a Python file, or a Rust handler in the test's own process.

use std::{fs, process::Stdio};

use reqwest::RequestBuilder;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use toolgate::agent::{Handler, Host};

use super::*;
use crate::support::{
    agent::{message, tool_call},
    api::{HTTP, Reply},
    wait::{until, within_deadline},
};

pub const TOKEN: &str = "invoke-secret";

pub struct Hosted {
    pub url: String,
    pub process: Option<Child>,
    pub folder: TempDir,
}

impl Hosted {
    pub async fn rust(handler: Handler, further: &[(&str, &str)]) -> Self {
        let mut variables =
            Variables::new(environment(&[&[("AGENT_INVOKE_TOKEN", TOKEN)], further].concat()));
        let host = Host::bind(([127, 0, 0, 1], 0).into(), &mut variables).await.unwrap();
        let url = format!("http://{}", host.address());
        tokio::spawn(host.serve_until(handler, std::future::pending()));
        Self { url, process: None, folder: TempDir::new().unwrap() }
    }

    pub async fn python(source: &str, environment: Environment) -> Self {
        let mut hosted = Self::launch(source, environment);
        until("the agent to listen", async || {
            assert_eq!(hosted.process.as_mut().unwrap().try_wait().unwrap(), None, "{}", hosted.output());
            let output = hosted.output();
            let url =
                output.split_once("the agent is listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            url.inspect(|(url, _)| hosted.url = url.to_string()).is_some()
        })
        .await;
        hosted
    }

    /// What the program says as it refuses to start.
    pub async fn refusal(source: &str, environment: Environment) -> String {
        let mut hosted = Self::launch(source, environment);
        assert!(!hosted.exited().await);
        hosted.output()
    }

    /// The handler has a sibling, and is not in the working directory.
    fn launch(source: &str, environment: Environment) -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("code")).unwrap();
        fs::write(folder.path().join("code/handler.py"), source).unwrap();
        fs::write(folder.path().join("code/sibling.py"), "GREETING = 'hello'").unwrap();
        fs::write(folder.path().join("queue.py"), "raise SystemExit('not the standard one')").unwrap();
        let output = fs::File::create(folder.path().join("output")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolgate"));
        command.args(["agent", "serve", "code/handler.py", "--listen", "127.0.0.1:0"]).current_dir(&folder);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TOOLGATE_LOG", "trace");
        command.env("AGENT_INVOKE_TOKEN", TOKEN).envs(environment).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        Self { url: String::new(), process: Some(command.spawn().unwrap()), folder }
    }

    /// Whether it succeeded.
    pub async fn exited(&mut self) -> bool {
        within_deadline("the agent to exit", self.process.take().unwrap().wait()).await.unwrap().success()
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap()
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        HTTP.post(format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    pub async fn invoke(&self, request: impl ToString) -> Reply {
        Reply::to(self.post("/invoke").body(request.to_string())).await
    }

    pub async fn mcp(&self, method: &str, params: Value) -> Reply {
        Reply::to(self.post("/mcp").body(message(method, params))).await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Reply {
        Reply::to(self.post("/mcp").body(tool_call(tool, arguments))).await
    }

    pub async fn invocations(&self) -> Vec<Value> {
        let reply = Reply::to(HTTP.get(format!("{}/invocations", self.url)).bearer_auth(TOKEN)).await;
        serde_json::from_value(reply.ok()["items"].take()).unwrap()
    }
}
