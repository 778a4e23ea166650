//! The loop: rounds with the model, and the tool calls between them.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{
    Agent, Error, Tool, ToolResult, Toolbox, Transcript, Turn, WantedCall, executor, result::MAY_HAVE_RUN,
};
use crate::json;

#[derive(Debug, Serialize)]
pub struct Run {
    pub output: String,
    /// One for each round, the last included.
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub content: Option<String>,
    pub tool_calls: Vec<Call>,
}

#[derive(Debug, Serialize)]
pub struct Call {
    pub id: String,
    /// The tool's own name, whatever the model knew it as.
    pub name: String,
    pub server: Option<String>,
    /// An object, or as text what the model wrote in its place.
    pub arguments: Box<RawValue>,
    pub result: ToolResult,
}

impl Agent {
    pub(super) async fn converse(
        &self,
        mut transcript: Transcript,
        toolbox: &Toolbox,
        max_steps: usize,
    ) -> Result<Run, Error> {
        let model = self.0.model.as_ref().map_err(Error::clone)?;
        let (mut steps, no_tools) = (Vec::new(), Toolbox::default());
        loop {
            let is_last = steps.len() == max_steps;
            let request = transcript.request(&model.name, if is_last { &no_tools } else { toolbox });
            let Turn { content, calls } = transcript.receive(&model.complete(request).await?)?;
            if is_last || calls.is_empty() {
                let output = content.clone().unwrap_or_default();
                steps.push(Step { content, tool_calls: Vec::new() });
                return Ok(Run { output, steps });
            }
            let tool_calls = join_all(calls.into_iter().map(|call| self.carry_out(call, toolbox))).await;
            tool_calls.iter().for_each(|call| transcript.answer(&call.id, &call.result));
            steps.push(Step { content, tool_calls });
        }
    }

    async fn carry_out(&self, WantedCall { id, name, arguments }: WantedCall, toolbox: &Toolbox) -> Call {
        let tool = toolbox.get(&name);
        let result = match (tool, &arguments) {
            (None, _) => ToolResult::error(format_args!("There is no tool named {name:.200}.")),
            (_, Err(written)) => ToolResult::error(format_args!(
                "The arguments must be one JSON object, and were: {written:.2000}"
            )),
            (Some(tool), Ok(arguments)) => self.use_tool(tool, arguments).await,
        };
        Call {
            id,
            name: tool.map_or(name, |tool| tool.name.clone()),
            server: tool.and_then(|tool| tool.server.clone()),
            arguments: arguments.unwrap_or_else(|written| json::raw(&written)),
            result,
        }
    }

    async fn use_tool(&self, tool: &Tool, arguments: &RawValue) -> ToolResult {
        let Some(function) = &tool.function else {
            return match self.0.servers.named(tool.server.as_deref().unwrap_or_default()) {
                Ok(server) => server.call(&tool.name, arguments).await,
                Err(error) => ToolResult::error(error),
            };
        };
        let limit = self.0.tool_timeout;
        match timeout(limit, executor::spawn(function(arguments.to_owned()))).await {
            Ok(Ok(Ok(value))) => ToolResult::of_value(value),
            Ok(Ok(Err(error))) => ToolResult::error(format_args!("{error:#}")),
            Ok(Err(_)) => ToolResult::error("The tool panicked."),
            Err(_) => {
                let limit = humantime::format_duration(limit);
                ToolResult::error(format_args!("The tool did not answer within {limit}. {MAY_HAVE_RUN}"))
            }
        }
    }
}
