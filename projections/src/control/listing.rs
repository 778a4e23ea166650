//! The tools that one credential is offered, and the standing of each.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};
use toolgate_events::{Digest, Revision, ToolName};
use utoipa::ToSchema;

use super::Definition;

/// Tools by name. Accounts that are offered the same definitions share one.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    id: Digest,
    tools: BTreeMap<ToolName, Tool>,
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

impl Listing {
    pub(crate) const EMPTY: Self = Self { id: Digest([0; 32]), tools: BTreeMap::new() };

    /// The same for any two listings of the same definitions, whatever is allowed of them.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// A tool keeps its `since` if `earlier` has it with the same definition and standing.
    pub(super) fn after(
        earlier: &Self,
        judged: impl IntoIterator<Item = (Arc<Definition>, Standing)>,
        revision: Revision,
    ) -> Self {
        let tools = judged.into_iter().map(|(definition, standing)| {
            let since = earlier
                .get(&definition.name)
                .filter(|tool| tool.definition == definition && tool.standing == standing)
                .map_or(revision, |tool| tool.since);
            (definition.name.clone(), Tool { definition, standing, since })
        });
        let tools: BTreeMap<_, _> = tools.collect();
        let digests: Vec<u8> = tools.values().flat_map(|tool| tool.definition.digest.0).collect();
        if tools.is_empty() { Self::EMPTY } else { Self { id: Digest::of(digests), tools } }
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = Arc<Definition>> {
        self.values().map(|tool| tool.definition.clone())
    }
}

impl Deref for Listing {
    type Target = BTreeMap<ToolName, Tool>;

    fn deref(&self) -> &Self::Target {
        &self.tools
    }
}
