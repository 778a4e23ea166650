//! Keeps listings fresh: on a timer, when a server says that its tools changed, and on demand.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::{Actor, Timestamp, now};
use toolgate_projections::control::Server;
use utoipa::ToSchema;

use super::{Catalog, Link, LinkError, SetAside, listing::Listing};

/// The first wait after a failed listing. It doubles, up to the refresh interval.
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The least time between listings that a server can cause.
const QUIET_PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListingStatus {
    /// Why the last attempt failed. The listing before it stays in use.
    pub error: Option<String>,
    /// The last success since the gateway started.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub listed_at: Option<Timestamp>,
    pub set_aside: Vec<SetAside>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RefreshError(String);

impl From<LinkError> for RefreshError {
    fn from(error: LinkError) -> Self {
        Self(error.to_string())
    }
}

impl Catalog {
    /// Lists the server's tools, unless a listing that began at `since` or later has done so already.
    pub async fn refresh(
        self: &Arc<Self>,
        server: &Arc<Server>,
        since: Instant,
        actor: Option<Actor>,
    ) -> Result<(), RefreshError> {
        if server.is_personal() {
            return self.refresh_accounts(server, since, actor).await;
        }
        self.refresh_link(&*self.link(server).await?, server, since, actor).await
    }

    pub(super) async fn refresh_link(
        &self,
        link: &Link,
        server: &Server,
        since: Instant,
        actor: Option<Actor>,
    ) -> Result<(), RefreshError> {
        let mut listed_at = link.listed_at.lock().await;
        if listed_at.is_none_or(|began| began < since) {
            let began = Instant::now();
            let outcome = self.list(link, server, actor).await;
            *listed_at = Some(began);
            link.report(server, outcome);
            let source = link.holder.as_ref().map_or(server.config.connection, |holder| holder.credential);
            let status = link.status.lock().clone();
            self.statuses.report(source, status).await;
        }
        link.status.lock().error.clone().map_or(Ok(()), |error| Err(RefreshError(error)))
    }

    async fn list(
        &self,
        link: &Link,
        server: &Server,
        actor: Option<Actor>,
    ) -> anyhow::Result<Vec<SetAside>> {
        let tools = self.heed(link, link.upstream.list_tools().await).await?;
        let turn = self.vetting.clone().acquire_owned().await?;
        let (schemas, view) = (self.schemas.clone(), self.log.control().view());
        let vet = move || (Listing::vet(&tools, &schemas, &view), turn).0;
        let listing = tokio::task::spawn_blocking(vet).await?;
        listing.record(&self.log, server, link.holder.as_ref(), actor).await?;
        Ok(listing.set_aside)
    }

    /// Keeps one watcher running for each connection that the rules hold.
    pub(super) async fn supervise(self: Arc<Self>) {
        let mut changes = self.log.control().changes();
        let (started, mut watchers) = (Instant::now(), HashMap::new());
        loop {
            let view = self.log.control().view();
            let mut earlier = std::mem::take(&mut watchers);
            for server in view.servers.values().filter(|server| !server.is_personal()) {
                let watch =
                    || AbortOnDropHandle::new(tokio::spawn(self.clone().watch(server.clone(), started)));
                let connection = server.config.connection;
                watchers.insert(connection, earlier.remove(&connection).unwrap_or_else(watch));
            }
            // Judged by the newest view, since a command may already have opened a link that `view` does not know.
            self.links.retain(|id, _| {
                watchers.contains_key(id)
                    || self
                        .log
                        .control()
                        .view()
                        .servers
                        .values()
                        .any(|server| server.config.connection == *id)
            });
            drop((earlier, view));
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    async fn watch(self: Arc<Self>, server: Arc<Server>, since: Instant) {
        match self.link(&server).await {
            Ok(link) => self.keep_listed(link, server, since).await,
            Err(error) => tracing::warn!(server = %server.name, "this server cannot be used: {error}"),
        }
    }

    pub(super) async fn keep_listed(
        self: Arc<Self>,
        link: Arc<Link>,
        server: Arc<Server>,
        mut since: Instant,
    ) {
        let mut announcements = link.upstream.tool_changes();
        let mut retry = FIRST_RETRY;
        loop {
            // An account's link is open only where it is in use, so it is listed there.
            if link.holder.is_none() {
                self.log.fleet().until_duty_is(true).await;
            }
            let pause;
            (pause, retry) = match Box::pin(self.refresh_link(&link, &server, since, None)).await {
                Ok(()) => (self.refresh_interval, FIRST_RETRY),
                Err(_) => (retry.min(self.refresh_interval), retry.saturating_mul(2)),
            };
            tokio::select! {
                () = sleep(pause) => {}
                Ok(()) = async { sleep(QUIET_PERIOD).await; announcements.changed().await } => {}
            }
            since = Instant::now();
        }
    }
}

impl Link {
    fn report(&self, server: &Server, outcome: anyhow::Result<Vec<SetAside>>) {
        let mut status = self.status.lock();
        match outcome {
            Ok(set_aside) => {
                if set_aside.len() > status.set_aside.len() {
                    tracing::warn!(server = %server.name, count = set_aside.len(), "tools were set aside; `toolgate server show` says why");
                }
                *status = ListingStatus { error: None, listed_at: Some(now()), set_aside };
            }
            Err(error) => {
                if status.error.replace(error.to_string()).is_none() {
                    tracing::warn!(server = %server.name, "its tools could not be listed: {error}");
                }
            }
        }
    }
}
