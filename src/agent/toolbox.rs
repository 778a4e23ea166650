//! A run's tools, under names that a model provider accepts and that no two of them share.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::value::RawValue;

use super::Tool;
use crate::{json, mcp::names};

#[derive(Default)]
pub struct Toolbox(Vec<(String, Tool)>);

impl Toolbox {
    /// A tool keeps its own name if that is valid and no other has it. Otherwise it becomes `server__tool`.
    pub fn new(tools: &[Tool]) -> Self {
        let mut uses = HashMap::<&str, usize>::new();
        tools.iter().for_each(|tool| *uses.entry(&tool.name).or_default() += 1);
        let keeps = |name: &str| uses[name] == 1 && names::is_valid(name);
        let mut taken: HashSet<_> =
            tools.iter().map(|tool| tool.name.clone()).filter(|name| keeps(name)).collect();
        let mut name_of = |tool: &Tool| {
            if keeps(&tool.name) {
                return tool.name.clone();
            }
            let server = tool.server.as_deref().unwrap_or("local");
            let (mut name, mut attempt) = (names::listed(server, &tool.name), 1);
            while !taken.insert(name.clone()) {
                attempt += 1;
                name = names::listed(server, &format!("{}_{attempt}", tool.name));
            }
            name
        };
        Self(tools.iter().map(|tool| (name_of(tool), tool.clone())).collect())
    }

    /// The tool that the model knows by this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, tool)| tool)
    }

    /// As OpenAI function tools.
    pub(super) fn functions(&self) -> Vec<Box<RawValue>> {
        #[derive(Serialize)]
        #[serde(tag = "type", content = "function", rename_all = "lowercase")]
        enum Offer<'a> {
            Function { name: &'a str, description: &'a str, parameters: Box<RawValue> },
        }
        let offer = |(name, tool): &(String, Tool)| {
            json::raw(&Offer::Function {
                name,
                description: &tool.description,
                parameters: tool.parameters(),
            })
        };
        self.0.iter().map(offer).collect()
    }
}
