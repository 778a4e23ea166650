//! The agent runtime: MCP tools, a capped tool loop, and a host that serves a handler over HTTP and MCP.

mod blocking;
mod error;
mod executor;
mod host;
mod model;
pub(crate) mod python;
mod result;
mod round;
mod run;
mod servers;
mod settings;
mod tool;
mod toolbox;

use std::{sync::Arc, time::Duration};

pub use blocking::Blocking;
pub use error::Error;
pub use executor::in_session;
pub use host::{Handler, Host};
pub(crate) use host::{Invocation, Invocations};
use model::Model;
pub use result::ToolResult;
pub use round::{Transcript, Turn, WantedCall};
pub use run::{Call, Run, Step};
use serde::Serialize;
use servers::Servers;
pub use tool::Tool;
pub use toolbox::Toolbox;

use crate::formats::Variables;

/// The servers and the model that the environment names. Clones share their MCP sessions.
#[derive(Clone)]
pub struct Agent(Arc<Parts>);

struct Parts {
    servers: Servers,
    /// An agent that only calls tools needs none, so a missing one is an error of the run.
    model: Result<Model, Error>,
    tool_timeout: Duration,
}

impl Agent {
    pub fn from_env() -> Result<Self, Error> {
        Self::new(&mut Variables::of_process())
    }

    /// Checks the settings. Nothing is contacted until it is used.
    pub fn new(variables: &mut Variables) -> Result<Self, Error> {
        let tool_timeout = settings::timeout(variables, "AGENT_TOOL_TIMEOUT", Duration::from_secs(120))?;
        let servers = Servers::read(variables, tool_timeout)?;
        Ok(Self(Parts { servers, model: Model::read(variables)?, tool_timeout }.into()))
    }

    pub async fn list_tools(&self, server: &str) -> Result<Vec<Tool>, Error> {
        let server = self.0.servers.named(server)?.clone();
        executor::run(async move { server.list().await }).await
    }

    /// A server that cannot be listed is left out, with a warning in the log.
    pub async fn list_all_tools(&self) -> Vec<Tool> {
        let agent = self.clone();
        executor::run(async move { agent.0.servers.list_all().await }).await
    }

    /// Whatever goes wrong at the server, or on the way to it, is a result with `is_error`.
    pub async fn call_tool(
        &self,
        server: &str,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        let arguments = serde_json::value::to_raw_value(&arguments).ok().filter(|json| tool::is_object(json));
        let arguments = arguments.ok_or_else(|| Error::new("a tool's arguments must be a JSON object"))?;
        let (server, name) = (self.0.servers.named(server)?.clone(), name.to_owned());
        Ok(executor::run(async move { server.call(&name, &arguments).await }).await)
    }

    /// Lets the model call tools for up to `max_steps` rounds. One last round without tools follows those.
    pub async fn run_agent(
        &self,
        message: impl Into<Transcript>,
        tools: &[Tool],
        max_steps: usize,
    ) -> Result<Run, Error> {
        let (agent, transcript, toolbox) = (self.clone(), message.into(), Toolbox::new(tools));
        let run = async move { agent.converse(transcript, &toolbox, max_steps).await };
        executor::run(in_session(executor::session_or_new(), run)).await
    }

    pub fn blocking(&self) -> Blocking<'_> {
        Blocking(self)
    }
}
