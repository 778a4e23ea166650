//! How each control event changes the view.

use std::{collections::BTreeSet, mem, sync::Arc};

use imbl::OrdMap;
use toolgate_events::{
    ControlEvent, Digest, MemberId, ProjectName, Recorded, Revision, SecretId, ServerName,
    control::{Scope, ServerConfig, TokenIssued},
};

use super::{Attempt, ControlView, Definition, Member, Project, Server, Token};
use crate::Provider;

/// An event that does not fit the history before it. The projection must halt: skipping could keep access open.
#[derive(Debug, thiserror::Error)]
pub enum FoldError {
    #[error("it refers to {0}, which does not exist")]
    Missing(String),
    #[error("it holds an unreadable tool definition: {0}")]
    Definition(#[from] serde_json::Error),
}

impl ControlView {
    /// Returns the vault entries that the view needed before the event and no longer does.
    /// After an error the view is half changed, and must be dropped.
    pub fn apply(&mut self, recorded: &Recorded<ControlEvent>) -> Result<Vec<SecretId>, FoldError> {
        let mut released = Vec::new();
        let revision = recorded.sequence;
        self.revision = revision;
        self.time = recorded.event.time;
        match recorded.event.data.clone() {
            ControlEvent::ProjectCreated(created) => {
                self.projects.insert(created.project, Project { created: revision, revision });
            }
            ControlEvent::ProjectDeleted(deleted) => released = self.delete_project(&deleted.project)?,
            ControlEvent::ProjectJoined(joined) => {
                self.projects_of(joined.member, &joined.project)?;
                self.member_mut(joined.member)?.join(joined.project);
            }
            ControlEvent::ProjectLeft(left) => {
                self.projects_of(left.member, &left.project)?.remove(&left.project);
            }
            ControlEvent::MemberAdded(added) => {
                let member = Member::new(added.member, added.config, revision);
                self.members.insert(member.id, member.into());
            }
            ControlEvent::MemberUpdated(updated) => {
                let (profile, disabled) = (updated.config.profile, updated.config.disabled);
                let before = self.member_mut(updated.member)?.configure(updated.config);
                released.extend((before.profile != profile).then_some(before.profile));
                if disabled {
                    released.extend(self.revoke_tokens(|token| token.member == updated.member)?);
                }
            }
            ControlEvent::MemberMapped(mapped) => released = self.map_member(mapped)?,
            ControlEvent::PasswordSet(set) => released = self.set_password(set, recorded.event.actor)?,
            ControlEvent::MemberRemoved(removed) => {
                self.identities.remove(&removed.member);
                released.extend(self.passwords.remove(&removed.member));
                for project in self.member_mut(removed.member)?.projects.clone() {
                    self.projects_of(removed.member, &project)?.remove(&project);
                }
                released.extend(self.members.remove(&removed.member).map(|member| member.config.profile));
                released.extend(self.revoke_tokens(|token| token.member == removed.member)?);
                released.extend(self.remove_rules(|rule| rule.member == Some(removed.member)));
                for name in keys_where(&self.servers, |server| server.is_personal()) {
                    let server = entry(&mut self.servers, &name)?;
                    released.extend(server.disconnect(removed.member, revision));
                    server.attempts.remove(&removed.member);
                }
            }
            ControlEvent::TokenIssued(issued) => {
                self.token_ids.insert(issued.hash, issued.token);
                let token = Token { issued, issued_at: self.time, revoked: false, refreshes: 0, revision };
                self.tokens.insert(token.issued.token, token.into());
            }
            ControlEvent::TokenRefreshed(spent) => entry(&mut self.tokens, &spent.token)?.refreshes += 1,
            ControlEvent::TokenRevoked(revoked) => {
                released.extend(revoke(entry(&mut self.tokens, &revoked.token)?, revision))
            }
            ControlEvent::ServerAdded(added) => {
                self.servers
                    .insert(added.server.clone(), Server::new(added.server, added.config, revision).into());
            }
            ControlEvent::ServerUpdated(updated) => {
                let server = entry(&mut self.servers, &updated.server)?;
                released.extend(
                    secrets(&server.config).filter(|&id| secrets(&updated.config).all(|kept| kept != id)),
                );
                released.extend(server.configure(updated.config, revision));
            }
            ControlEvent::ServerRemoved(removed) => {
                let server = self.servers.remove(&removed.server).ok_or_else(|| missing(&removed.server))?;
                released.extend(secrets(&server.config));
                released.extend(self.remove_rules(|rule| rule.server.as_ref() == Some(&removed.server)));
                released.extend(Arc::unwrap_or_clone(server).restart_accounts(false));
            }
            ControlEvent::ServerRegistered(registered) => {
                let server = entry(&mut self.servers, &registered.server)?;
                released.extend(server.registration.replace(registered.registration));
            }
            ControlEvent::AccountConnecting(began) => {
                let attempt = Attempt { revision, flow: Some(began.flow) };
                released.extend(entry(&mut self.servers, &began.server)?.attempt(began.member, attempt));
            }
            ControlEvent::AccountConnected(connected) => {
                let server = entry(&mut self.servers, &connected.server)?;
                released = server.connect(connected.member, connected.credential, revision);
            }
            ControlEvent::AccountRefreshed(new) => {
                released.extend(self.credential_of(&new.server, new.member)?.replace(new.credential));
            }
            ControlEvent::AccountLapsed(lapsed) => {
                released.extend(self.credential_of(&lapsed.server, lapsed.member)?.take());
            }
            ControlEvent::AccountListed(listed) => {
                let definitions = self.stored(&listed.definitions)?;
                let server = entry(&mut self.servers, &listed.server)?;
                server
                    .list_for(listed.member, definitions, revision)
                    .ok_or_else(|| missing(&listed.member))?;
            }
            ControlEvent::AccountDisconnected(ended) => {
                released = entry(&mut self.servers, &ended.server)?.disconnect(ended.member, revision);
            }
            ControlEvent::DefinitionsStored(stored) => {
                for raw in stored.definitions {
                    let definition = Definition::parse(raw)?;
                    self.definitions.entry(definition.digest).or_insert_with(|| definition.into());
                }
            }
            ControlEvent::DefinitionsAccepted(accepted) => {
                let definitions = self.stored(&accepted.definitions)?;
                entry(&mut self.servers, &accepted.server)?.accept(definitions, revision);
            }
            ControlEvent::CatalogListed(listed) => {
                let definitions = self.stored(&listed.definitions)?;
                entry(&mut self.servers, &listed.server)?.list(definitions, revision);
            }
            ControlEvent::RuleSet(set) => released.extend(self.set_rule(set)),
            ControlEvent::RuleRemoved(removed) => {
                released = self.remove_rules(|set| set.rule == removed.rule)
            }
            ControlEvent::ProviderAdded(added) => {
                let provider =
                    Provider { name: added.provider, config: added.config, added_at: self.time, revision };
                self.providers.insert(provider.name.clone(), provider.into());
            }
            ControlEvent::ProviderUpdated(updated) => {
                let provider = entry(&mut self.providers, &updated.provider)?;
                let before = mem::replace(&mut provider.config, updated.config).connection;
                released.extend((before != provider.config.connection).then_some(before));
                provider.revision = revision;
            }
            ControlEvent::ProviderRemoved(removed) => {
                let provider =
                    self.providers.remove(&removed.provider).ok_or_else(|| missing(&removed.provider))?;
                released.push(provider.config.connection);
            }
            ControlEvent::RetentionSet(retention) => self.retention_days = retention.days,
        }
        Ok(released)
    }

    /// Leaves no trace of the name, so that a later project of the same name inherits nothing.
    fn delete_project(&mut self, project: &ProjectName) -> Result<Vec<SecretId>, FoldError> {
        for member in keys_where(&self.members, |member| member.projects.contains(project)) {
            self.projects_of(member, project)?.remove(project);
        }
        for name in
            keys_where(&self.servers, |server| server.config.projects.named().any(|name| name == project))
        {
            let server = entry(&mut self.servers, &name)?;
            if let Scope::Only(projects) = &mut server.config.projects {
                projects.remove(project);
            }
            server.revision = self.revision;
        }
        self.projects.remove(project).ok_or_else(|| missing(project))?;
        self.revoke_tokens(|token| token.project.as_ref() == Some(project))
    }

    /// Returns their labels.
    pub(super) fn revoke_tokens(
        &mut self,
        matches: impl Fn(&TokenIssued) -> bool,
    ) -> Result<Vec<SecretId>, FoldError> {
        let mut labels = Vec::new();
        for id in keys_where(&self.tokens, |token| !token.revoked && matches(&token.issued)) {
            labels.extend(revoke(entry(&mut self.tokens, &id)?, self.revision));
        }
        Ok(labels)
    }

    pub(super) fn member_mut(&mut self, id: MemberId) -> Result<&mut Member, FoldError> {
        let member = entry(&mut self.members, &id)?;
        member.revision = self.revision;
        Ok(member)
    }

    /// The member's projects, for a change that concerns `project`.
    pub(super) fn projects_of(
        &mut self,
        member: MemberId,
        project: &ProjectName,
    ) -> Result<&mut BTreeSet<ProjectName>, FoldError> {
        self.projects.get_mut(project).ok_or_else(|| missing(project))?.revision = self.revision;
        Ok(&mut self.member_mut(member)?.projects)
    }

    fn credential_of(
        &mut self,
        server: &ServerName,
        member: MemberId,
    ) -> Result<&mut Option<SecretId>, FoldError> {
        let account = entry(&mut self.servers, server)?.accounts.get_mut(&member);
        Ok(&mut account.ok_or_else(|| missing(&member))?.credential)
    }

    fn stored(&self, digests: &BTreeSet<Digest>) -> Result<Vec<Arc<Definition>>, FoldError> {
        digests
            .iter()
            .map(|digest| self.definitions.get(digest).cloned().ok_or_else(|| missing(digest)))
            .collect()
    }
}

/// Returns the token's label, unless it was revoked before.
fn revoke(token: &mut Token, revision: Revision) -> Option<SecretId> {
    token.revision = revision;
    (!mem::replace(&mut token.revoked, true)).then_some(token.issued.label)
}

/// The vault entries that a server holds.
pub fn secrets(config: &ServerConfig) -> impl Iterator<Item = SecretId> {
    config.description.into_iter().chain([config.connection])
}

fn missing(key: &impl ToString) -> FoldError {
    FoldError::Missing(key.to_string())
}

fn entry<'a, K: Ord + Clone + ToString, V: Clone>(
    map: &'a mut OrdMap<K, Arc<V>>,
    key: &K,
) -> Result<&'a mut V, FoldError> {
    map.get_mut(key).map(Arc::make_mut).ok_or_else(|| missing(key))
}

fn keys_where<K: Ord + Clone, V>(map: &OrdMap<K, Arc<V>>, matches: impl Fn(&V) -> bool) -> Vec<K> {
    map.iter().filter(|(_, value)| matches(value)).map(|(key, _)| key.clone()).collect()
}
