//! The Rust side of the module `toolgate_agent`: carries out what a worker asks for.

use std::sync::Arc;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::channel::{Channel, Fault};
use crate::{
    agent::{Agent, Error, Tool, Transcript, tool::erase},
    json,
};

#[derive(Deserialize)]
struct Call {
    server: String,
    name: String,
    arguments: Box<RawValue>,
}

#[derive(Deserialize)]
struct Run {
    message: String,
    system: Option<String>,
    tools: Vec<Tool>,
    max_steps: usize,
}

/// A call of the local function at `index` among the tools of the worker's request `run`.
#[derive(Serialize)]
struct LocalCall {
    run: u64,
    index: usize,
    arguments: Box<RawValue>,
}

pub async fn serve(agent: Agent, channel: Arc<Channel>, method: String, id: u64, input: Box<RawValue>) {
    match carry_out(&agent, &channel, &method, id, &input).await {
        Ok(result) => channel.send("result", id, &result),
        Err(error) => channel.send("error", id, &json::raw(&error.to_string())),
    }
}

async fn carry_out(
    agent: &Agent,
    channel: &Arc<Channel>,
    method: &str,
    id: u64,
    input: &RawValue,
) -> Result<Box<RawValue>, Error> {
    Ok(match method {
        "list_all_tools" => json::raw(&agent.list_all_tools().await),
        "list_tools" => {
            json::raw(&agent.list_tools(read::<String>(input, "server is a str")?.as_str()).await?)
        }
        "call_tool" => {
            let Call { server, name, arguments } = read(input, "server and name are str")?;
            json::raw(&agent.call_tool(&server, &name, arguments).await?)
        }
        _ => {
            let rule =
                "message, system, and each tool's name and description are str, and max_steps is 0 or more";
            let Run { message, system, mut tools, max_steps } = read(input, rule)?;
            for (index, tool) in tools.iter_mut().enumerate().filter(|(_, tool)| tool.server.is_none()) {
                let channel = channel.clone();
                let call =
                    move |arguments| call_local(channel.clone(), LocalCall { run: id, index, arguments });
                tool.function = Some(erase(call));
            }
            let transcript =
                system.as_deref().into_iter().fold(Transcript::from(message), Transcript::with_system);
            json::raw(&agent.run_agent(transcript, &tools, max_steps).await?)
        }
    })
}

async fn call_local(channel: Arc<Channel>, call: LocalCall) -> anyhow::Result<Box<RawValue>> {
    channel.ask("call_local", &json::raw(&call)).await.map_err(|fault| match fault {
        Fault::Raised(raised) => anyhow!(raised.message),
        Fault::Ended(cause) => cause.into(),
    })
}

/// The error gives the rule, since the parser's own would quote the value.
fn read<'a, T: Deserialize<'a>>(input: &'a RawValue, rule: &str) -> Result<T, Error> {
    serde_json::from_str(input.get()).map_err(|_| Error::about("a wrong argument", rule))
}
