//! Gives out an account's credential, refreshed first if it is due: once, however many callers wait.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};
use toolgate_events::{MemberId, Revision, SecretId, now};
use toolgate_projections::control::Server;
use uuid::Uuid;

use super::{AccountError, Accounts, Grant, oauth::Tokens};
use crate::{commands::CommandError, log::Holder};

/// If the token that replaced a refused one is refused this soon, another refresh would not help.
const SECOND_REFUSAL: Duration = Duration::from_secs(30);
/// How long a call waits for another node's refresh, which the provider may take 20 s over.
const WAIT: Duration = Duration::from_secs(25);
const POLL: Duration = Duration::from_millis(100);
/// A node that went silent during a refresh has this long to come back with the new token.
const GRACE: Duration = Duration::from_mins(1);

/// What one holder of an account's turn leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    /// The scopes that the server has said the account lacks. Its next connection asks for them too.
    pub lacking: BTreeSet<String>,
    /// New tokens that the log could not take yet, with the credential that they replace.
    pub unsaved: Option<(SecretId, Grant)>,
    /// Whoever was already waiting at that moment shares the failure.
    failure: Option<(Instant, String)>,
    /// A claim of this node's on something that it has not spent.
    pub claim: Option<(SecretId, Uuid)>,
}

impl Accounts {
    /// The credential of the account that the member connected at the revision `connected`.
    /// `refused` names one that the server has answered 401 to: it is refreshed, or the account lapses.
    pub async fn credential(
        self: &Arc<Self>,
        server: &Arc<Server>,
        member: MemberId,
        connected: Revision,
        refused: Option<SecretId>,
    ) -> Result<(SecretId, Grant), AccountError> {
        let (this, server, asked) = (self.clone(), server.clone(), Instant::now());
        // A refresh that is dropped half way would lose the only working refresh token.
        let work = async move {
            let mut memory = this.turn(&server.name, member).await;
            let mut changes = this.log.control().changes();
            loop {
                let view = this.log.control().view();
                let current = view.servers.get(&server.name).and_then(|server| server.accounts.get(&member));
                let id = current
                    .filter(|account| account.connected == connected)
                    .and_then(|account| account.credential);
                let id = id.ok_or(AccountError::Lapsed)?;
                let held = Held {
                    accounts: &this,
                    server: &server,
                    member,
                    id,
                    is_refused: refused == Some(id),
                    asked,
                };
                let usable = held.usable(&mut memory).await;
                drop(this.release(&mut memory).await);
                match usable {
                    Ok(Some(credential)) => return Ok(credential),
                    // Another node's refresh has erased the credential since the view was read.
                    Err(AccountError::Command(CommandError::Raced)) if view.revision < *changes.borrow() => {}
                    Ok(None) => drop(timeout(POLL, changes.changed()).await),
                    Err(error) => return Err(error),
                }
            }
        };
        self.work.to_the_end(work).await
    }

    /// Puts new tokens in the place of the credential `old`.
    pub(super) async fn store(
        &self,
        server: &Server,
        member: MemberId,
        old: SecretId,
        grant: Grant,
        memory: &mut Memory,
    ) -> Result<(SecretId, Grant), AccountError> {
        match self.command().refresh_account(server, member, old, &grant).await {
            Ok(id) => Ok((id, grant)),
            Err(CommandError::Raced) => Err(AccountError::Lapsed),
            Err(error) => {
                memory.unsaved = Some((old, grant));
                Err(error.into())
            }
        }
    }
}

/// An account's current credential, while its turn is held.
struct Held<'a> {
    accounts: &'a Accounts,
    server: &'a Server,
    member: MemberId,
    id: SecretId,
    is_refused: bool,
    asked: Instant,
}

impl Held<'_> {
    /// `None` while another node is refreshing it.
    async fn usable(&self, memory: &mut Memory) -> Result<Option<(SecretId, Grant)>, AccountError> {
        let Self { accounts, server, member, id, is_refused, .. } = *self;
        if let Some((_, grant)) = memory.unsaved.take().filter(|(replaces, _)| *replaces == id) {
            return accounts.store(server, member, id, grant, memory).await.map(Some);
        }
        let grant: Grant = accounts.command().recall(id).await?;
        if !is_refused && grant.refresh_at().is_none_or(|due| now() < due) {
            return Ok(Some((id, grant)));
        }
        let refused_again = |tokens: &Tokens| {
            is_refused && tokens.after_refusal.is_some_and(|when| now() < when + SECOND_REFUSAL)
        };
        let tokens = match &grant {
            Grant::Oauth(tokens) if tokens.refresh.is_some() && !refused_again(tokens) => tokens,
            _ => return self.lapse(memory).await,
        };
        let still_good = !is_refused && tokens.life.is_some_and(|life| now() < life.expires_at);
        match self.refresh(tokens, memory).await {
            Ok(Ok(new)) => {
                memory.claim = None;
                let new = Tokens { after_refusal: is_refused.then(now), ..new };
                accounts.store(server, member, id, Grant::Oauth(new.into()), memory).await.map(Some)
            }
            Err(AccountError::GrantRefused) => self.lapse(memory).await,
            // A mistake in the admin's app can be corrected. A client that the provider forgot cannot.
            Err(AccountError::ClientRefused) if !tokens.issuer.client.by_hand => self.lapse(memory).await,
            _ if still_good => Ok(Some((id, grant))),
            Ok(Err(other)) => self.mind(other, memory).await.map(|()| None),
            Err(error) => Err(error),
        }
    }

    /// Succeeds if the other node's refresh is worth waiting for. Its claim is never taken over: a silent
    /// node may only be paused, and a provider that sees a refresh token twice may revoke its successor.
    async fn mind(&self, other: Holder, memory: &mut Memory) -> Result<(), AccountError> {
        let is_live = self.accounts.log.fleet().is_live(other.node).await.map_err(CommandError::from)?;
        if is_live && self.asked.elapsed() < WAIT {
            Ok(())
        } else if is_live || now() < other.time + GRACE {
            Err(AccountError::provider(
                "another gateway is refreshing this account's token, and has not finished",
            ))
        } else {
            self.lapse(memory).await
        }
    }

    /// The new tokens, or else the node that has claimed the old ones.
    async fn refresh(
        &self,
        tokens: &Tokens,
        memory: &mut Memory,
    ) -> Result<Result<Tokens, Holder>, AccountError> {
        if let Some((_, why)) = memory.failure.as_ref().filter(|(when, _)| self.asked <= *when) {
            return Err(AccountError::provider(why));
        }
        // The old token is not spent unless the new one can be stored.
        self.accounts.log.health().map_err(CommandError::from)?;
        let (_, personal) = self.accounts.connection(self.server).await?;
        let mut tokens = tokens.clone();
        let client = &mut tokens.issuer.client;
        if client.by_hand && personal.client_id.as_ref() == Some(&client.id) {
            client.secret = personal.client_secret;
        }
        if let Some(other) = self.accounts.claim(self.id, memory).await? {
            return Ok(Err(other));
        }
        self.accounts.network.refresh(tokens).await.map(Ok).inspect_err(|error| {
            tracing::warn!(server = %self.server.name, member = %self.member, "a token was not refreshed: {error}");
            memory.failure = Some((Instant::now(), error.to_string()));
        })
    }

    async fn lapse<T>(&self, memory: &mut Memory) -> Result<T, AccountError> {
        self.accounts.command().lapse_account(self.server, self.member, self.id).await?;
        memory.claim = None;
        Err(AccountError::Lapsed)
    }
}
