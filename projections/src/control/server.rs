//! One server: its listings, its pins, and the standing of each tool that follows from them.

use std::{collections::BTreeMap, mem, sync::Arc};

use imbl::OrdMap;
use toolgate_events::{
    Digest, MemberId, Revision, SecretId, ServerName, ToolName,
    control::{AuthKind, Scope, ServerConfig},
};

use super::{Account, Attempt, Definition, Gained, Listing, Standing};

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub name: ServerName,
    pub config: ServerConfig,
    /// The last change to the configuration, the pins or `tools`.
    pub revision: Revision,
    /// What an admin chooses from: for a personal server, the tools of all accounts together.
    /// What a caller is offered is `Reach::listing`.
    pub tools: Arc<Listing>,
    /// The definition that each name on the allow-list was allowed with.
    pub pins: BTreeMap<ToolName, Arc<Definition>>,
    pub accounts: OrdMap<MemberId, Account>,
    pub attempts: OrdMap<MemberId, Attempt>,
    /// The gateway's OAuth client at the provider, in the vault.
    pub registration: Option<SecretId>,
    /// Each distinct listing of an account, and how many accounts have it.
    pub(super) listings: OrdMap<Digest, (Arc<Listing>, usize)>,
    /// Replaced pins. Each holds while an account still lists it, since definitions can differ by account.
    former_pins: Vec<Arc<Definition>>,
    pub(super) gained: Gained,
}

impl Server {
    /// The tool name that `text` spells, if the server lists it or listed it when it was allowed.
    pub fn known_name(&self, text: &str) -> Option<&ToolName> {
        let listed = self.tools.get(text).map(|tool| &tool.definition);
        listed.or_else(|| self.pins.get(text)).map(|definition| &definition.name)
    }

    pub fn is_personal(&self) -> bool {
        self.config.auth == AuthKind::Personal
    }

    /// Every listing that some caller may be offered.
    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        let common = (!self.is_personal()).then_some(&self.tools);
        common.into_iter().chain(self.listings.values().map(|(listing, _)| listing)).map(Arc::as_ref)
    }

    pub(super) fn new(name: ServerName, config: ServerConfig, revision: Revision) -> Self {
        Self {
            name,
            config,
            revision,
            tools: Listing::EMPTY.into(),
            pins: BTreeMap::new(),
            accounts: OrdMap::new(),
            attempts: OrdMap::new(),
            registration: None,
            listings: OrdMap::new(),
            former_pins: Vec::new(),
            gained: Gained::default(),
        }
    }

    /// Returns the vault entries of the accounts that end.
    pub(super) fn configure(&mut self, config: ServerConfig, revision: Revision) -> Vec<SecretId> {
        let old = mem::replace(&mut self.config, config);
        self.gained.reopen(&old.projects, &self.config.projects, revision);
        let mut released = Vec::new();
        if self.config.connection != old.connection {
            self.tools = Listing::EMPTY.into();
            released = self.restart_accounts(self.is_personal() && self.config.origin == old.origin);
        }
        self.judge_again(revision);
        released
    }

    pub(super) fn accept(&mut self, definitions: Vec<Arc<Definition>>, revision: Revision) {
        for definition in definitions {
            self.former_pins.extend(self.pins.insert(definition.name.clone(), definition));
        }
        self.judge_again(revision);
    }

    pub(super) fn list(&mut self, definitions: Vec<Arc<Definition>>, revision: Revision) {
        self.tools = self.judge(&self.tools.clone(), definitions, revision).into();
        self.revision = revision;
    }

    pub(super) fn judge(
        &mut self,
        earlier: &Listing,
        definitions: impl IntoIterator<Item = Arc<Definition>>,
        revision: Revision,
    ) -> Listing {
        let judged = definitions.into_iter().map(|definition| (definition.clone(), self.pin(&definition)));
        Listing::after(earlier, judged, revision)
    }

    /// Gathers the accounts' tools. Of two definitions with one name it shows a held one, for an admin to review.
    pub(super) fn gather(&mut self, revision: Revision) {
        self.drop_unlisted_former_pins();
        let mut tools: Vec<_> = self.listings().flat_map(|listing| listing.values()).collect();
        tools.sort_by_key(|tool| (tool.standing == Standing::Held, tool.since));
        let judged = tools.into_iter().map(|tool| (tool.definition.clone(), tool.standing));
        let gathered = Listing::after(&self.tools, judged, revision);
        if gathered != *self.tools {
            (self.tools, self.revision) = (gathered.into(), revision);
        }
    }

    fn judge_again(&mut self, revision: Revision) {
        let allow = &self.config.allow;
        self.pins.retain(|name, _| matches!(allow, Scope::Only(names) if names.contains(name)));
        self.drop_unlisted_former_pins();
        if !self.is_personal() {
            return self.list(self.tools.definitions().collect(), revision);
        }
        // The definition that the admin was shown is the one to pin.
        for definition in self.tools.clone().definitions() {
            self.pin(&definition);
        }
        for (id, (listing, holders)) in self.listings.clone() {
            let judged = self.judge(&listing, listing.definitions(), revision);
            self.listings.insert(id, (judged.into(), holders));
        }
        self.gather(revision);
        self.revision = revision;
    }

    fn drop_unlisted_former_pins(&mut self) {
        self.former_pins.retain(|pin| {
            let mut listed = self.listings.values().filter_map(|(listing, _)| listing.get(&pin.name));
            self.pins.contains_key(&pin.name) && listed.any(|tool| tool.definition == *pin)
        });
    }

    /// Pins the definition if its name is chosen and has no pin yet, and says where it stands.
    fn pin(&mut self, definition: &Arc<Definition>) -> Standing {
        match &self.config.allow {
            Scope::All => Standing::Allowed,
            Scope::Only(names) if !names.contains(&definition.name) => Standing::NotAllowed,
            Scope::Only(_) => {
                let pinned = self.pins.entry(definition.name.clone()).or_insert_with(|| definition.clone());
                let accepted = pinned == definition || self.former_pins.contains(definition);
                if accepted { Standing::Allowed } else { Standing::Held }
            }
        }
    }
}
