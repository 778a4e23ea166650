//! The gateway's links to its servers: lists their tools into the log, and carries permitted calls to them.

mod address;
mod connection;
mod difference;
mod invocations;
mod listing;
mod personal;
mod presets;
mod reading;
mod refresh;
mod schemas;
mod statuses;

use std::{sync::Arc, time::Duration};

pub use address::{Address, AddressFields, CommandLine, Transport};
pub use connection::{Auth, Connection, Credential, Permitted, Personal};
use dashmap::DashMap;
pub use difference::difference;
pub use listing::SetAside;
use parking_lot::Mutex;
pub use presets::{PRESETS, Preset};
pub use refresh::ListingStatus;
pub use schemas::Schemas;
use serde_json::value::RawValue;
use tokio::{sync::Semaphore, time::Instant};
use toolgate_events::{MemberId, SecretId};
use toolgate_projections::{Permit, Reach, control::Server};

use crate::{
    accounts::{AccountError, Accounts},
    gateway::{Work, settings::Settings},
    log::{Log, LogError},
    upstream::{CallOptions, Connector, Upstream, UpstreamError, UpstreamResult},
};

pub struct Catalog {
    log: Log,
    connector: Connector,
    permitted: Permitted,
    refresh_interval: Duration,
    /// By connection, so that a new URL or credential never meets an old session.
    links: DashMap<SecretId, Arc<Link>>,
    accounts: Arc<Accounts>,
    /// At a start every server is listed at once, and a thread for each would cost memory and gain nothing.
    vetting: Arc<Semaphore>,
    account_idle_timeout: Duration,
    /// By connection and member, so that no session is ever shared between accounts.
    personal: DashMap<(SecretId, MemberId), personal::Open>,
    pub schemas: Arc<Schemas>,
    statuses: Arc<statuses::Statuses>,
}

struct Link {
    upstream: Upstream,
    holder: Option<personal::Holder>,
    /// When the last listing began. Held throughout a listing, so that an older one never replaces a newer.
    listed_at: tokio::sync::Mutex<Option<Instant>>,
    status: Mutex<ListingStatus>,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the server's URL or credentials have just changed")]
    Replaced,
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Account(#[from] AccountError),
}

/// The way to one permitted action, and the only way to call an upstream.
pub struct Route<'a> {
    catalog: &'a Catalog,
    link: Arc<Link>,
    permit: Permit<'a>,
}

impl Catalog {
    pub fn open(
        log: Log,
        accounts: Arc<Accounts>,
        settings: &Settings,
        work: &Work,
    ) -> anyhow::Result<Arc<Self>> {
        let catalog = Arc::new(Self {
            statuses: statuses::Statuses::open(&log, work),
            log,
            connector: Connector::new(settings.limits.upstream())?,
            permitted: settings.permitted(),
            refresh_interval: settings.refresh_interval,
            links: DashMap::new(),
            vetting: Semaphore::new(std::thread::available_parallelism()?.get()).into(),
            accounts,
            account_idle_timeout: settings.account_idle_timeout,
            personal: DashMap::new(),
            schemas: Schemas::new(settings.limits.max_json_depth).into(),
        });
        work.in_background(catalog.clone().supervise());
        work.in_background(catalog.clone().close_unused());
        Ok(catalog)
    }

    pub async fn route<'a>(self: &'a Arc<Self>, permit: Permit<'a>) -> Result<Route<'a>, LinkError> {
        Ok(Route { catalog: self, link: self.link_for(permit.reach()).await?, permit })
    }

    /// How the last attempt to list the server went.
    pub async fn status(&self, server: &Server) -> ListingStatus {
        if server.is_personal() {
            return self.status_of_accounts(server);
        }
        match self.link(server).await {
            Ok(link) => {
                self.statuses.of(server.config.connection).unwrap_or_else(|| link.status.lock().clone())
            }
            Err(error) => ListingStatus { error: Some(error.to_string()), ..ListingStatus::default() },
        }
    }

    /// The admin's description of a server; empty if there is none.
    pub async fn description(&self, server: &Server) -> Result<String, LogError> {
        match server.config.description {
            Some(id) => Ok(self.log.vault().get(id).await?.unwrap_or_default()),
            None => Ok(String::new()),
        }
    }

    /// Ends every upstream session.
    pub async fn close(&self) {
        let personal = self.personal.iter().map(|open| open.link.clone());
        let links: Vec<_> = self.links.iter().map(|link| link.clone()).chain(personal).collect();
        futures_util::future::join_all(links.iter().map(|link| link.upstream.close())).await;
    }

    /// The link that carries the caller's credential: the server's, or their own.
    async fn link_for(self: &Arc<Self>, reach: Reach<'_>) -> Result<Arc<Link>, LinkError> {
        match reach.server() {
            server if server.is_personal() => self.account_link(server, reach.member()).await,
            server => self.link(server).await,
        }
    }

    async fn link(&self, server: &Server) -> Result<Arc<Link>, LinkError> {
        let id = server.config.connection;
        if let Some(link) = self.links.get(&id) {
            return Ok(link.clone());
        }
        let connection: Connection = Box::pin(self.log.vault().get(id)).await?.ok_or(LinkError::Replaced)?;
        // Checked again, since the gateway may have been restarted without permission for http:// or commands.
        let target = connection.target(self.permitted).map_err(LinkError::Unusable)?;
        let connect = || Link::new(self.connector.connect(target), None);
        Ok(self.links.entry(id).or_insert_with(|| connect().into()).clone())
    }
}

impl Link {
    fn new(upstream: Upstream, holder: Option<personal::Holder>) -> Self {
        Self { upstream, holder, listed_at: None.into(), status: Mutex::default() }
    }
}

impl Route<'_> {
    pub async fn call(
        self,
        arguments: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let tool = self.permit.definition();
        let answer = self.link.upstream.call_tool(&tool.name, &tool.input_schema, arguments, options).await;
        self.catalog.heed(&self.link, answer).await
    }
}
