//! The gateway's links to its servers: lists their tools into the log, and carries permitted calls to them.

mod address;
mod connection;
mod listing;
mod presets;
mod reading;
mod refresh;
mod schemas;

use std::{sync::Arc, time::Duration};

pub use address::{Address, AddressFields, CommandLine, Transport};
pub use connection::{Auth, Connection, Permitted};
use dashmap::DashMap;
pub use listing::SetAside;
use parking_lot::Mutex;
pub use presets::Preset;
pub use refresh::ListingStatus;
pub use schemas::Schemas;
use serde_json::value::RawValue;
use tokio::time::Instant;
use toolgate_events::SecretId;
use toolgate_projections::{Permit, control::Server};

use crate::{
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
    pub schemas: Arc<Schemas>,
}

struct Link {
    upstream: Upstream,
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
}

/// The way to one permitted action, and the only way to call an upstream.
pub struct Route<'a> {
    link: Arc<Link>,
    permit: Permit<'a>,
}

impl Catalog {
    pub fn open(log: Log, settings: &Settings, work: &Work) -> anyhow::Result<Arc<Self>> {
        let catalog = Arc::new(Self {
            log,
            connector: Connector::new(settings.limits.upstream())?,
            permitted: settings.permitted(),
            refresh_interval: settings.refresh_interval,
            links: DashMap::new(),
            schemas: Schemas::new(settings.limits.max_json_depth).into(),
        });
        work.in_background(catalog.clone().supervise());
        Ok(catalog)
    }

    pub async fn route<'a>(&self, permit: Permit<'a>) -> Result<Route<'a>, LinkError> {
        Ok(Route { link: self.link(permit.server()).await?, permit })
    }

    /// How this node's last attempt to list the server went.
    pub async fn status(&self, server: &Server) -> ListingStatus {
        match self.link(server).await {
            Ok(link) => link.status.lock().clone(),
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
        let links: Vec<_> = self.links.iter().map(|link| link.clone()).collect();
        futures_util::future::join_all(links.iter().map(|link| link.upstream.close())).await;
    }

    async fn link(&self, server: &Server) -> Result<Arc<Link>, LinkError> {
        let id = server.config.connection;
        if let Some(link) = self.links.get(&id) {
            return Ok(link.clone());
        }
        let connection: Connection = self.log.vault().get(id).await?.ok_or(LinkError::Replaced)?;
        // Checked again, since the gateway may have been restarted without permission for http:// or commands.
        let target = connection.target(self.permitted).map_err(LinkError::Unusable)?;
        let connect = || Link {
            upstream: self.connector.connect(target),
            listed_at: None.into(),
            status: Mutex::default(),
        };
        Ok(self.links.entry(id).or_insert_with(|| connect().into()).clone())
    }
}

impl Route<'_> {
    pub async fn call(
        self,
        arguments: &RawValue,
        options: CallOptions<'_>,
    ) -> Result<UpstreamResult, UpstreamError> {
        let tool = self.permit.definition();
        self.link.upstream.call_tool(&tool.name, &tool.input_schema, arguments, options).await
    }
}
