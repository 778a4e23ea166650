//! Turns what a server lists into definitions that are fit to offer, and records them.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::{
    Actor, Digest,
    control::{AccountListed, CatalogListed, DefinitionsStored},
};
use toolgate_projections::{
    ControlView,
    control::{self, Definition, Server},
};
use utoipa::ToSchema;

use super::{Schemas, personal::Holder};
use crate::{
    json,
    log::{Log, LogError},
    upstream::check_mirrors,
};

/// The most that one definition, and one event full of them, may take: well inside NATS's default of 1 MiB.
const MAX_DEFINITION_BYTES: usize = 512 << 10;

/// A listed tool that is not offered, and why.
#[derive(Clone, Debug, Serialize, serde::Deserialize, ToSchema)]
pub struct SetAside {
    pub name: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Listing {
    definitions: Vec<Definition>,
    pub set_aside: Vec<SetAside>,
}

impl Listing {
    /// One bad tool costs only itself.
    pub fn vet(tools: &[Box<RawValue>], schemas: &Schemas, view: &ControlView) -> Self {
        let mut listing = Self::default();
        let (mut digests, mut names) = (HashSet::new(), HashSet::new());
        for tool in tools {
            let reason = match vet_one(tool, schemas, view) {
                // Pages overlap when a server's list changes between them.
                Ok(definition) if !digests.insert(definition.digest) => continue,
                Ok(definition) if names.insert(definition.name.clone()) => {
                    listing.definitions.push(definition);
                    continue;
                }
                Ok(_) => "an earlier tool has the same name".into(),
                Err(reason) => reason,
            };
            listing.set_aside.push(SetAside { name: name_of(tool), reason });
        }
        listing
    }

    /// Appends nothing if the listing is the current one, or if the credential that fetched it has been replaced.
    pub(super) async fn record(
        &self,
        log: &Log,
        fetched_from: &Server,
        holder: Option<&Holder>,
        actor: Option<Actor>,
    ) -> Result<(), LogError> {
        while let Some(stored) = self.unstored(&log.control().view()) {
            log.control().commit::<LogError>(actor, |_| Ok(Some(stored.clone().into()))).await?;
        }
        let listed: BTreeSet<Digest> = self.definitions.iter().map(|definition| definition.digest).collect();
        let differs = |current: &control::Listing| {
            listed != current.values().map(|tool| tool.definition.digest).collect()
        };
        let event = |view: &ControlView| {
            let server = view.servers.get(&fetched_from.name);
            let server =
                server.filter(|server| server.config.connection == fetched_from.config.connection)?;
            let (name, definitions) = (server.name.clone(), listed.clone());
            let Some(&Holder { member, connected, .. }) = holder else {
                return differs(&server.tools).then(|| CatalogListed { server: name, definitions }.into());
            };
            let account = server.accounts.get(&member).filter(|account| account.connected == connected)?;
            server
                .listing_of(account)
                .is_none_or(differs)
                .then(|| AccountListed { server: name, member, definitions }.into())
        };
        log.control().commit(actor, |view| Ok(event(view))).await.map(drop)
    }

    /// One event's worth of the definitions that the log does not hold yet.
    fn unstored(&self, view: &ControlView) -> Option<DefinitionsStored> {
        let new =
            self.definitions.iter().filter(|definition| !view.definitions.contains_key(&definition.digest));
        let fitting = new.scan(0, |bytes, definition| {
            *bytes += definition.raw.get().len();
            (*bytes <= MAX_DEFINITION_BYTES).then(|| definition.raw.clone())
        });
        Some(DefinitionsStored { definitions: fitting.collect() })
            .filter(|stored| !stored.definitions.is_empty())
    }
}

fn vet_one(tool: &RawValue, schemas: &Schemas, view: &ControlView) -> Result<Definition, String> {
    let tool = json::minify(tool);
    if !tool.get().starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    if tool.get().len() > MAX_DEFINITION_BYTES {
        return Err(format!("it is larger than the limit of {MAX_DEFINITION_BYTES} bytes"));
    }
    if json::depth(&tool) > schemas.max_depth {
        return Err(format!("it is nested deeper than the limit of {}", schemas.max_depth));
    }
    let definition = Definition::parse(tool)
        .map_err(|error| format!("it is not an MCP tool: {:.300}", error.to_string()))?;
    check_mirrors(&definition.input_schema)?;
    if !view.definitions.contains_key(&definition.digest) {
        schemas.compile(&definition)?;
    }
    Ok(definition)
}

fn name_of(tool: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    serde_json::from_str(tool.get()).map(|Named { name }| format!("{name:.256}")).unwrap_or_default()
}
