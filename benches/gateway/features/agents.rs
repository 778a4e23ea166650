//! Hosted agents in Rust and in Python, which use the gateway's tools and a scripted model.

use std::{fs, process::Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use toolgate::{
    agent::{Agent, Handler, Host},
    formats::Variables,
};

use super::{Trial, again, endpoints::ECHOED};
use crate::{
    organization::{ACTION, Organization},
    support::{
        api::HTTP,
        provider::{FixtureProvider, MODEL, Turn},
    },
};

const TOKEN: &str = "invoke-secret";
const HANDLER: &str = "from toolgate_agent import list_all_tools, run_agent
def handle(request):
    return run_agent('Go', list_all_tools(), max_steps=3) if 'run' in request else request
";

pub async fn measure(trial: &mut Trial, Organization { gateway, agent, .. }: &Organization) -> Result<()> {
    let model = FixtureProvider::start([]).await;
    let servers =
        json!([{"name": "gateway", "url": format!("{}/mcp/tools", gateway.url), "token_env": "TOOLS"}]);
    let settings = [
        ("AGENT_MCP_SERVERS", &*servers.to_string()),
        ("TOOLS", &agent.token),
        ("ALLOW_INSECURE_MCP", "true"),
        ("OPENAI_BASE_URL", &model.url),
        ("AGENT_MODEL", MODEL),
        ("AGENT_INVOKE_TOKEN", TOKEN),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));

    let mut variables = Variables::new(settings.to_vec());
    let (runtime, host) =
        (Agent::new(&mut variables)?, Host::bind(([127, 0, 0, 1], 0).into(), &mut variables).await?);
    let rust = format!("http://{}", host.address());
    let handler = Handler::new(move |request: Value| {
        let runtime = runtime.clone();
        async move {
            if request.get("run").is_none() {
                return Ok(request);
            }
            Ok(json!(runtime.run_agent("Go", &runtime.list_all_tools().await, 3).await?))
        }
    });
    let hosting = tokio::spawn(host.serve_until(handler, std::future::pending()));

    let file = gateway.data_dir().with_file_name("handler.py");
    fs::write(&file, HANDLER)?;
    let mut command = gateway.command(&["agent", "serve", "--listen", "127.0.0.1:0"]);
    let mut process =
        command.arg(file).envs(settings).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(process.stdout.take().context("the agent has no output")?).lines();
    let python = lines
        .next_line()
        .await?
        .context("the agent did not start")?
        .replace("the agent is listening on ", "");

    let (tool, arguments) = (ACTION.replace('.', "__"), trial.payload.to_string());
    for (language, url) in [("Rust", rust), ("Python", python)] {
        let invoke = |body: &Value| HTTP.post(format!("{url}/invoke")).bearer_auth(TOKEN).json(body);
        let (echo, run) = (invoke(&trial.payload), invoke(&json!({"run": true})));
        trial
            .time(&format!("{language} agent, `/invoke` of an echo"), ECHOED, async |_| again(&echo).await)
            .await?;
        let round = async |_| {
            model.then(Turn::calls(&[(&tool, &arguments)]));
            again(&run).await
        };
        trial.time(&format!("{language} agent, all tools and two rounds"), "Hello there", round).await?;
        let told = model.requests().pop().context("the model was not asked")?.json()["messages"][2].take();
        ensure!(told["content"].to_string().contains(ECHOED), "the model was told {told}");
    }
    hosting.abort();
    Ok(())
}
