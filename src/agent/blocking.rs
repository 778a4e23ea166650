//! The blocking forms, which work on any thread, inside a tokio runtime or not.

use serde::Serialize;

use super::{Agent, Error, Run, Tool, ToolResult, Transcript, executor::block_on};

/// The methods of [`Agent`], each waiting for its answer.
pub struct Blocking<'a>(pub(super) &'a Agent);

impl Blocking<'_> {
    pub fn list_tools(&self, server: &str) -> Result<Vec<Tool>, Error> {
        block_on(self.0.list_tools(server))
    }

    pub fn list_all_tools(&self) -> Vec<Tool> {
        block_on(self.0.list_all_tools())
    }

    pub fn call_tool(
        &self,
        server: &str,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        block_on(self.0.call_tool(server, name, arguments))
    }

    pub fn run_agent(
        &self,
        message: impl Into<Transcript>,
        tools: &[Tool],
        max_steps: usize,
    ) -> Result<Run, Error> {
        block_on(self.0.run_agent(message, tools, max_steps))
    }
}
