//! One server: its listing, its pins, and the standing of each tool that follows from them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use toolgate_events::{
    Revision, ServerName, ToolName,
    control::{Scope, ServerConfig},
};
use utoipa::ToSchema;

use super::Definition;

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub name: ServerName,
    pub config: ServerConfig,
    /// The last change to anything here.
    pub revision: Revision,
    /// The current listing.
    pub tools: BTreeMap<ToolName, Tool>,
    /// The definition that each name on the allow-list was allowed with.
    pub pins: BTreeMap<ToolName, Arc<Definition>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub definition: Arc<Definition>,
    pub standing: Standing,
    /// When the definition or the standing last changed. Earlier selections have ended.
    pub since: Revision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Allowed,
    NotAllowed,
    /// Allowed with another definition than the one that is listed now.
    Held,
}

impl Server {
    /// The tool name that `text` spells, if the server lists it or listed it when it was allowed.
    pub fn known_name(&self, text: &str) -> Option<&ToolName> {
        let listed = self.tools.get(text).map(|tool| &tool.definition);
        listed.or_else(|| self.pins.get(text)).map(|definition| &definition.name)
    }

    pub(super) fn new(name: ServerName, config: ServerConfig, revision: Revision) -> Self {
        Self { name, config, revision, tools: BTreeMap::new(), pins: BTreeMap::new() }
    }

    pub(super) fn configure(&mut self, config: ServerConfig, revision: Revision) {
        if config.connection != self.config.connection {
            self.tools.clear();
        }
        self.config = config;
        self.list(self.listed(), revision);
    }

    pub(super) fn accept(&mut self, definitions: Vec<Arc<Definition>>, revision: Revision) {
        self.pins.extend(definitions.into_iter().map(|definition| (definition.name.clone(), definition)));
        self.list(self.listed(), revision);
    }

    pub(super) fn list(&mut self, definitions: Vec<Arc<Definition>>, revision: Revision) {
        let allow = &self.config.allow;
        self.pins.retain(|name, _| matches!(allow, Scope::Only(names) if names.contains(name)));
        let earlier = std::mem::take(&mut self.tools);
        for definition in definitions {
            let standing = self.pin(&definition);
            let since = earlier
                .get(&definition.name)
                .filter(|tool| tool.definition == definition && tool.standing == standing)
                .map_or(revision, |tool| tool.since);
            self.tools.insert(definition.name.clone(), Tool { definition, standing, since });
        }
        self.revision = revision;
    }

    /// Pins the definition if its name is chosen and has no pin yet, and says where it stands.
    fn pin(&mut self, definition: &Arc<Definition>) -> Standing {
        match &self.config.allow {
            Scope::All => Standing::Allowed,
            Scope::Only(names) if !names.contains(&definition.name) => Standing::NotAllowed,
            Scope::Only(_) => {
                let pinned = self.pins.entry(definition.name.clone()).or_insert_with(|| definition.clone());
                if pinned == definition { Standing::Allowed } else { Standing::Held }
            }
        }
    }

    fn listed(&self) -> Vec<Arc<Definition>> {
        self.tools.values().map(|tool| tool.definition.clone()).collect()
    }
}
