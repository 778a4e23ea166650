//! Gives out an account's credential, refreshed first if it is due: once, however many callers wait.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;
use toolgate_events::{MemberId, Revision, SecretId, now};
use toolgate_projections::control::Server;

use super::{AccountError, Accounts, Grant, oauth::Tokens};
use crate::commands::CommandError;

/// If the token that replaced a refused one is refused this soon, another refresh would not help.
const SECOND_REFUSAL: Duration = Duration::from_secs(30);

/// What one holder of an account's turn leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    /// The scopes that the server has said the account lacks. Its next connection asks for them too.
    pub lacking: BTreeSet<String>,
    /// New tokens that the log could not take yet, with the credential that they replace.
    unsaved: Option<(SecretId, Grant)>,
    /// Whoever was already waiting at that moment shares the failure.
    failure: Option<(Instant, String)>,
    /// The credential that replaced a refused one, and when.
    replacement: Option<(SecretId, Instant)>,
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
            let mut memory = this.turn(&server, member).await;
            let view = this.log.control().view();
            let current = view.servers.get(&server.name).and_then(|server| server.accounts.get(&member));
            let id = current
                .filter(|account| account.connected == connected)
                .and_then(|account| account.credential);
            let id = id.ok_or(AccountError::Lapsed)?;
            let held =
                Held { accounts: &this, server: &server, member, id, is_refused: refused == Some(id), asked };
            held.usable(&mut memory).await
        };
        self.work.to_the_end(work).await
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
    async fn usable(&self, memory: &mut Memory) -> Result<(SecretId, Grant), AccountError> {
        if let Some((_, grant)) = memory.unsaved.take().filter(|(replaces, _)| *replaces == self.id) {
            return self.store(grant, memory).await;
        }
        let grant: Grant = self.accounts.command().recall(self.id).await?;
        if !self.is_refused && grant.refresh_at().is_none_or(|due| now() < due) {
            return Ok((self.id, grant));
        }
        let refused_again = self.is_refused
            && memory.replacement.is_some_and(|(id, when)| id == self.id && when.elapsed() < SECOND_REFUSAL);
        let tokens = match &grant {
            Grant::Oauth(tokens) if tokens.refresh.is_some() && !refused_again => tokens,
            _ => return self.lapse().await,
        };
        let still_good = !self.is_refused && tokens.life.is_some_and(|life| now() < life.expires_at);
        match self.refresh(tokens, memory).await {
            Ok(new) => self.store(Grant::Oauth(new.into()), memory).await,
            Err(AccountError::GrantRefused) => self.lapse().await,
            // A mistake in the admin's app can be corrected. A client that the provider forgot cannot.
            Err(AccountError::ClientRefused) if !tokens.issuer.client.by_hand => self.lapse().await,
            Err(_) if still_good => Ok((self.id, grant)),
            Err(error) => Err(error),
        }
    }

    async fn refresh(&self, tokens: &Tokens, memory: &mut Memory) -> Result<Tokens, AccountError> {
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
        self.accounts.network.refresh(tokens).await.inspect_err(|error| {
            tracing::warn!(server = %self.server.name, member = %self.member, "a token was not refreshed: {error}");
            memory.failure = Some((Instant::now(), error.to_string()));
        })
    }

    async fn store(&self, grant: Grant, memory: &mut Memory) -> Result<(SecretId, Grant), AccountError> {
        match self.accounts.command().refresh_account(self.server, self.member, self.id, &grant).await {
            Ok(id) => {
                memory.replacement = self.is_refused.then(|| (id, Instant::now()));
                Ok((id, grant))
            }
            Err(CommandError::Raced) => Err(AccountError::Lapsed),
            Err(error) => {
                memory.unsaved = Some((self.id, grant));
                Err(error.into())
            }
        }
    }

    async fn lapse<T>(&self) -> Result<T, AccountError> {
        self.accounts.command().lapse_account(self.server, self.member, self.id).await?;
        Err(AccountError::Lapsed)
    }
}
