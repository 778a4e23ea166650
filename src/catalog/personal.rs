//! Links to personal servers: one for each account that is in use, opened on demand and closed when idle.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::{Actor, MemberId, Revision, SecretId, ServerName, Timestamp, activity::Cause, now};
use toolgate_projections::{Reach, control::Server};

use super::{Auth, Catalog, Connection, Link, LinkError, ListingStatus, refresh::RefreshError};
use crate::{
    accounts::{AccountError, Grant, PastedToken},
    commands::{Command, CommandError},
    upstream::{Target, Upstream, UpstreamError},
};

/// How long a request waits for an account's first listing. After that the listing goes on by itself.
const FIRST_LISTING_WAIT: Duration = Duration::from_secs(8);

/// Whose credential a link carries.
#[derive(Clone)]
pub(super) struct Holder {
    pub server: Arc<Server>,
    pub member: MemberId,
    pub connected: Revision,
    pub credential: SecretId,
}

/// A new token gets a new link. Calls on the old one finish there.
pub(super) struct Open {
    pub link: Arc<Link>,
    credential: SecretId,
    refresh_at: Option<Timestamp>,
    opened: Instant,
    used: Mutex<Instant>,
    _listing: AbortOnDropHandle<()>,
}

impl Catalog {
    /// Keeps the listings of a caller's accounts fresh, and waits for those that have none yet.
    pub async fn attend(self: &Arc<Self>, reaches: &[Reach<'_>]) {
        let mut unlisted = Vec::new();
        for reach in reaches.iter().filter(|reach| reach.server().is_personal() && !reach.needs_account()) {
            let (server, member) = (reach.server(), reach.member());
            let link = self.open_link(server, member);
            if reach.account().is_some_and(|account| account.listing.is_none()) {
                // A server that has just failed to answer must not slow every search.
                if link.is_none_or(|link| link.status.lock().error.is_none()) {
                    unlisted.push(self.await_listing(&server.name, member));
                }
            } else if link.is_none() {
                let (this, server) = (self.clone(), server.clone());
                tokio::spawn(async move { drop(this.account_link(&server, member).await) });
            }
        }
        join_all(unlisted).await;
    }

    /// The account is connected whatever happens here, and its status tells how the listing went.
    pub async fn await_listing(self: &Arc<Self>, server: &ServerName, member: MemberId) {
        let Some(server) = self.log.control().view().servers.get(server).cloned() else { return };
        let this = self.clone();
        let listing = tokio::spawn(async move {
            let link = this.account_link(&server, member).await?;
            let opened = this.personal.get(&(server.config.connection, member)).map(|open| open.opened);
            this.refresh_link(&link, &server, opened.unwrap_or_else(Instant::now), None).await
        });
        drop(timeout(FIRST_LISTING_WAIT, listing).await);
    }

    /// Tries the token first, so that a mistyped one does not replace an account that works.
    pub async fn connect_with_token(
        self: &Arc<Self>,
        command: Command,
        server: &Server,
        actor: Actor,
        token: PastedToken,
    ) -> Result<(), CommandError> {
        let grant = Grant::Pasted(token);
        let trial = self.upstream_with(server, &grant).await?;
        if let Ok(Err(error)) = timeout(FIRST_LISTING_WAIT, trial.list_tools()).await
            && error.cause() == Cause::CredentialRefused
        {
            return Err(CommandError::Invalid(format!("token: {error}")));
        }
        command.connect_account(server, actor.member, &grant).await?;
        self.await_listing(&server.name, actor.member).await;
        Ok(())
    }

    /// How the last listing of the member's account went, if it is in use.
    pub fn account_status(&self, server: &Server, member: MemberId) -> ListingStatus {
        let own = || Some(self.personal.get(&(server.config.connection, member))?.link.status.lock().clone());
        let credential = server.accounts.get(&member).and_then(|account| account.credential);
        credential.and_then(|credential| self.statuses.of(credential)).or_else(own).unwrap_or_default()
    }

    /// What any account in use says of the server's tools. One account's trouble is not the server's.
    pub(super) fn status_of_accounts(&self, server: &Server) -> ListingStatus {
        let all = server.accounts.keys().map(|member| self.account_status(server, *member));
        let newest = all.max_by_key(|status| status.listed_at);
        ListingStatus { error: None, ..newest.unwrap_or_default() }
    }

    /// Lists the accounts that are in use, and the actor's own. The others are listed at their next use.
    pub(super) async fn refresh_accounts(
        self: &Arc<Self>,
        server: &Arc<Server>,
        since: Instant,
        actor: Option<Actor>,
    ) -> Result<(), RefreshError> {
        let due = server.accounts.iter().filter(|(member, account)| {
            account.credential.is_some()
                && (actor.is_some_and(|actor| actor.member == **member)
                    || self.personal.contains_key(&(server.config.connection, **member)))
        });
        let due: Vec<MemberId> = due.map(|(member, _)| *member).collect();
        let listings = due.into_iter().map(|member| async move {
            self.refresh_link(&*self.account_link(server, member).await?, server, since, actor).await
        });
        join_all(listings).await.into_iter().collect()
    }

    pub(super) async fn account_link(
        self: &Arc<Self>,
        server: &Arc<Server>,
        member: MemberId,
    ) -> Result<Arc<Link>, LinkError> {
        match self.open_link(server, member) {
            Some(link) => Ok(link),
            None => Box::pin(self.open_account(server, member)).await,
        }
    }

    /// After a 401 the token is refreshed for the next request, or the account lapses. Nothing is sent again.
    pub(super) async fn heed<T>(
        &self,
        link: &Link,
        answer: Result<T, UpstreamError>,
    ) -> Result<T, UpstreamError> {
        if let (Some(Holder { server, member, connected, credential }), Err(error)) = (&link.holder, &answer)
        {
            if error.is_unauthorized() {
                drop(
                    Box::pin(self.accounts.credential(server, *member, *connected, Some(*credential))).await,
                );
            } else if let Some(challenge) = error.challenge() {
                Box::pin(self.accounts.note_lacking_scope(server, *member, challenge)).await;
            }
        }
        answer
    }

    /// Closes the links of accounts that are idle, or whose credential has changed or ended.
    pub(super) async fn close_unused(self: Arc<Self>) {
        let mut changes = self.log.control().changes();
        while !matches!(timeout(self.account_idle_timeout / 4, changes.changed()).await, Ok(Err(_))) {
            self.personal.retain(|(connection, member), open| {
                let view = self.log.control().view();
                let server =
                    open.link.holder.as_ref().and_then(|holder| view.servers.get(&holder.server.name));
                let server = server.filter(|server| server.config.connection == *connection);
                server.and_then(|server| server.accounts.get(member)?.credential) == Some(open.credential)
                    && open.used.lock().elapsed() < self.account_idle_timeout
            });
        }
    }

    fn open_link(&self, server: &Server, member: MemberId) -> Option<Arc<Link>> {
        let credential = server.accounts.get(&member)?.credential?;
        let open = self.personal.get(&(server.config.connection, member))?;
        *open.used.lock() = Instant::now();
        (open.credential == credential && open.refresh_at.is_none_or(|due| now() < due))
            .then(|| open.link.clone())
    }

    async fn open_account(
        self: &Arc<Self>,
        server: &Arc<Server>,
        member: MemberId,
    ) -> Result<Arc<Link>, LinkError> {
        let connected = server.accounts.get(&member).ok_or(AccountError::Lapsed)?.connected;
        let (credential, grant) = self.accounts.credential(server, member, connected, None).await?;
        let upstream = self.upstream_with(server, &grant).await.map_err(AccountError::from)?;
        let entry = self.personal.entry((server.config.connection, member));
        if let dashmap::Entry::Occupied(open) = &entry
            && open.get().credential == credential
        {
            return Ok(open.get().link.clone());
        }
        let holder = Holder { server: server.clone(), member, connected, credential };
        let (link, opened) = (Arc::new(Link::new(upstream, Some(holder))), Instant::now());
        let listing = tokio::spawn(self.clone().keep_listed(link.clone(), server.clone(), opened));
        entry.insert(Open {
            link: link.clone(),
            credential,
            refresh_at: grant.refresh_at(),
            opened,
            used: opened.into(),
            _listing: AbortOnDropHandle::new(listing),
        });
        Ok(link)
    }

    async fn upstream_with(&self, server: &Server, grant: &Grant) -> Result<Upstream, CommandError> {
        let connection: Connection =
            self.log.vault().get(server.config.connection).await?.ok_or(CommandError::Raced)?;
        let mut target = connection.target(self.permitted).map_err(CommandError::Invalid)?;
        if let (Auth::Personal(personal), Target::Http(endpoint) | Target::Sse(endpoint)) =
            (&connection.auth, &mut target)
        {
            endpoint.headers.extend([grant.header(personal)?]);
        }
        Ok(self.connector.connect(target))
    }
}
