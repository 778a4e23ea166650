//! The catalog and the permissions at one revision.

mod account;
mod definition;
mod fold;
mod listing;
mod rule;
mod server;
mod sign_in;
mod unbroken;

use std::{collections::BTreeSet, sync::Arc};

pub use account::{Account, Attempt};
pub use definition::Definition;
pub use fold::{FoldError, secrets};
use imbl::{HashMap, OrdMap};
pub use listing::{Listing, Standing, Tool};
pub use rule::{Rule, strictest};
pub use server::Server;
use toolgate_events::{
    Actor, Digest, MemberId, ProjectName, ProviderName, Revision, RuleName, SecretId, ServerName, Timestamp,
    TokenId,
    control::{DEFAULT_RETENTION_DAYS, MemberConfig, Permission, SsoIdentity, TokenIssued},
};
pub use unbroken::Gained;

use crate::Provider;

/// Its maps share structure, so a clone is cheap and each revision can be published whole.
#[derive(Clone, Debug, PartialEq)]
pub struct ControlView {
    pub revision: Revision,
    /// The time of the event at `revision`.
    pub time: Timestamp,
    pub retention_days: u32,
    pub projects: OrdMap<ProjectName, Project>,
    pub members: OrdMap<MemberId, Arc<Member>>,
    /// Each is a hash, in the vault.
    pub passwords: OrdMap<MemberId, SecretId>,
    pub identities: OrdMap<MemberId, SsoIdentity>,
    /// Revoked tokens stay, so that a call made with one is recorded with its reason.
    pub tokens: OrdMap<TokenId, Arc<Token>>,
    pub servers: OrdMap<ServerName, Arc<Server>>,
    pub rules: OrdMap<RuleName, Arc<Rule>>,
    pub providers: OrdMap<ProviderName, Arc<Provider>>,
    /// Every definition that was ever stored.
    pub definitions: HashMap<Digest, Arc<Definition>>,
    token_ids: HashMap<Digest, TokenId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    /// Earlier calls under this name belong to a project that was deleted.
    pub created: Revision,
    /// The last change to the project or to who is in it.
    pub revision: Revision,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: MemberId,
    pub config: MemberConfig,
    pub projects: BTreeSet<ProjectName>,
    pub gained: Gained,
    pub revision: Revision,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub issued: TokenIssued,
    pub issued_at: Timestamp,
    pub revoked: bool,
    /// How many refresh tokens its app has spent.
    pub refreshes: u64,
    pub revision: Revision,
}

impl Default for ControlView {
    fn default() -> Self {
        Self {
            revision: 0,
            time: Timestamp::UNIX_EPOCH,
            retention_days: DEFAULT_RETENTION_DAYS,
            projects: OrdMap::new(),
            members: OrdMap::new(),
            passwords: OrdMap::new(),
            identities: OrdMap::new(),
            tokens: OrdMap::new(),
            servers: OrdMap::new(),
            rules: OrdMap::new(),
            providers: OrdMap::new(),
            definitions: HashMap::new(),
            token_ids: HashMap::new(),
        }
    }
}

impl ControlView {
    pub fn token_by_hash(&self, hash: &Digest) -> Option<&Token> {
        self.tokens.get(self.token_ids.get(hash)?).map(Arc::as_ref)
    }

    /// A copy in which no token is found by its hash. Keeping that index for many revisions would be costly.
    pub fn for_the_record(&self) -> Self {
        Self { token_ids: HashMap::new(), ..self.clone() }
    }

    /// The listed tool that `server.tool` names, whoever may call it.
    pub fn action(&self, name: &str) -> Option<(&Arc<Server>, &Tool)> {
        let (server, tool) = name.split_once('.')?;
        let server = self.servers.get(server)?;
        Some((server, server.tools.get(tool)?))
    }
}

impl Member {
    /// In no project yet.
    pub fn new(id: MemberId, config: MemberConfig, revision: Revision) -> Self {
        Self { id, config, projects: BTreeSet::new(), gained: Gained::default(), revision }
    }

    pub fn has(&self, permission: Permission) -> bool {
        !self.config.disabled && self.config.permissions.contains(&permission)
    }
}

impl Token {
    pub fn actor(&self) -> Actor {
        Actor { member: self.issued.member, token: self.issued.token }
    }
}
