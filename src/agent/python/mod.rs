//! Hosts a `handler.py` in worker processes. The loop, the MCP client and the HTTP server stay in Rust.

mod bridge;
mod channel;
mod pool;
mod worker;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use clap::Args;
use pool::Pool;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Agent, Error, Handler, Host, Tool, settings, tool::erase};
use crate::{
    formats::Variables,
    json::{self, Object},
};

#[derive(Args)]
pub struct Serve {
    /// A Python file that defines handle(request)
    handler: PathBuf,
    /// The address to listen on
    #[arg(long, env = "TOOLGATE_AGENT_LISTEN", default_value = "127.0.0.1:7421")]
    listen: SocketAddr,
    /// The interpreter, such as that of a virtual environment
    #[arg(long, env = "TOOLGATE_PYTHON", default_value = "python3")]
    python: PathBuf,
}

#[derive(Serialize)]
struct ToolRequest<'a> {
    name: &'a str,
    arguments: &'a RawValue,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let variables = &mut Variables::of_process();
        let host = Host::bind(self.listen, variables).await?;
        let workers = settings::number(variables, "AGENT_WORKERS", 32, 1_000)?;
        let recipe =
            worker::Recipe { python: self.python, handler: self.handler, agent: Agent::new(variables)? };
        let (pool, tools) = Pool::start(recipe, workers, host.timeout).await?;
        let for_invoke = pool.clone();
        let mut handler =
            Handler::new(move |request: Box<RawValue>| for_invoke.clone().run("handle", request));
        if let Some(tools) = &tools {
            let tools: Result<Vec<_>, _> = tools.iter().map(|definition| served(&pool, definition)).collect();
            handler = handler.offering(tools?.into_iter())?;
        }
        Ok(host.serve(handler).await?)
    }
}

/// An entry of `TOOLS`, as a tool that calls `handle_tool`, and the entry's further fields.
fn served<'a>(pool: &Arc<Pool>, definition: &'a RawValue) -> Result<(Tool, Object<'a>), Error> {
    let mut tool: Tool =
        serde_json::from_str(definition.get()).map_err(|cause| Error::about("TOOLS", cause))?;
    let (pool, name) = (pool.clone(), tool.name.clone());
    tool.function = Some(erase(move |arguments: Box<RawValue>| {
        pool.clone().run("handle_tool", json::raw(&ToolRequest { name: &name, arguments: &arguments }))
    }));
    let mut further = Object::of(definition).unwrap_or_default();
    further.remove("input_schema");
    Ok((tool, further))
}
