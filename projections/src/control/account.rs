//! Members' accounts at one server, and the listing that each of them is offered.

use std::{mem, sync::Arc};

use imbl::OrdMap;
use toolgate_events::{Digest, MemberId, Revision, SecretId, ToolName};

use super::{Definition, Listing, Server};

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    /// In the vault. `None` once the provider has stopped taking it.
    pub credential: Option<SecretId>,
    /// Tells this account from an earlier or later one of the same member.
    pub connected: Revision,
    /// The id of its listing, once it has one.
    pub listing: Option<Digest>,
    /// When it got its first listing.
    listed: Revision,
    /// Tools that have changed for this account since then. A shared listing cannot know that.
    changed: OrdMap<ToolName, Revision>,
}

/// A member's last try at connecting. Connect links from before it have ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    pub revision: Revision,
    /// In the vault, while the provider's answer is awaited.
    pub flow: Option<SecretId>,
}

impl Account {
    /// The earliest revision whose selections of `tool` hold, as far as the account is concerned.
    pub(crate) fn since(&self, tool: &ToolName) -> Revision {
        self.changed.get(tool).map_or(self.listed, |&changed| changed.max(self.listed))
    }
}

/// The methods that end something return its vault entries.
impl Server {
    pub fn listing_of(&self, account: &Account) -> Option<&Listing> {
        Some(&self.listings.get(&account.listing?)?.0)
    }

    pub(super) fn attempt(&mut self, member: MemberId, attempt: Attempt) -> Option<SecretId> {
        self.attempts.insert(member, attempt)?.flow
    }

    pub(super) fn connect(
        &mut self,
        member: MemberId,
        credential: SecretId,
        revision: Revision,
    ) -> Vec<SecretId> {
        let released = self.disconnect(member, revision);
        let account = Account {
            credential: Some(credential),
            connected: revision,
            listing: None,
            listed: revision,
            changed: OrdMap::new(),
        };
        self.accounts.insert(member, account);
        released
    }

    pub(super) fn disconnect(&mut self, member: MemberId, revision: Revision) -> Vec<SecretId> {
        let flow = self.attempt(member, Attempt { revision, flow: None });
        let account = self.accounts.remove(&member);
        if self.let_go(account.as_ref().and_then(|account| account.listing)) {
            self.gather(revision);
        }
        account.and_then(|account| account.credential).into_iter().chain(flow).collect()
    }

    /// `None` if the member has no account.
    pub(super) fn list_for(
        &mut self,
        member: MemberId,
        definitions: Vec<Arc<Definition>>,
        revision: Revision,
    ) -> Option<()> {
        let mut account = self.accounts.get(&member)?.clone();
        let earlier = account.listing.map(|id| self.listings[&id].0.clone());
        let listing = self.judge(earlier.as_deref().unwrap_or(&Listing::EMPTY), definitions, revision);
        if earlier.is_some() {
            let changed = listing.iter().filter(|(_, tool)| tool.since == revision);
            account.changed.extend(changed.map(|(name, _)| (name.clone(), revision)));
        } else {
            account.listed = revision;
        }
        let before = account.listing.replace(listing.id());
        self.accounts.insert(member, account);
        let (_, holders) = self.listings.entry(listing.id()).or_insert_with(|| (listing.into(), 0));
        *holders += 1;
        let is_new = *holders == 1;
        if self.let_go(before) || is_new {
            self.gather(revision);
        }
        Some(())
    }

    /// For a new connection: what the old one fetched or began ends, and so do the accounts unless they are kept.
    pub(super) fn restart_accounts(&mut self, keep: bool) -> Vec<SecretId> {
        let flows = mem::take(&mut self.attempts).into_iter().filter_map(|(_, attempt)| attempt.flow);
        let mut released: Vec<_> = flows.chain(self.registration.take()).collect();
        self.listings.clear();
        for (member, account) in mem::take(&mut self.accounts) {
            if keep {
                self.accounts.insert(member, Account { listing: None, ..account });
            } else {
                released.extend(account.credential);
            }
        }
        released
    }

    /// Whether that was the last account with this listing.
    fn let_go(&mut self, listing: Option<Digest>) -> bool {
        let Some(id) = listing else { return false };
        self.listings[&id].1 -= 1;
        self.listings[&id].1 == 0 && self.listings.remove(&id).is_some()
    }
}
