//! The running gateway: its parts, put together.

mod serve;
pub mod settings;
mod signals;
mod work;

use std::{net::SocketAddr, path::Path, sync::Arc};

pub use serve::{serve, serve_on};
use settings::Settings;
pub use signals::Signals;
use tokio::sync::Semaphore;
use toolgate_events::TokenId;
use toolgate_projections::ControlView;
pub use work::Work;

use crate::{
    accounts::Accounts,
    apps,
    audit::history::Historian,
    browser::{Passwords, Sso},
    catalog::Catalog,
    commands::{Command, Precondition},
    contexts::Contexts,
    discovery::Index,
    http::{Throttle, body::Bodies},
    log::Log,
    mcp::{Subscribers, transport::Signal},
    models::Models,
    peers::Line,
    rules::Rules,
    timeline::Timeline,
};

pub struct Gateway {
    pub settings: Settings,
    /// The URL that clients are told to use, with no slash at its end.
    pub public_url: String,
    pub log: Log,
    pub accounts: Arc<Accounts>,
    pub catalog: Arc<Catalog>,
    pub index: Index,
    pub contexts: Arc<Contexts>,
    pub models: Models,
    pub timeline: Arc<Timeline>,
    pub rules: Arc<Rules>,
    pub historian: Historian,
    /// One permit for each MCP or model request in flight.
    pub capacity: Arc<Semaphore>,
    /// Of MCP, model and API requests.
    pub bodies: Bodies,
    pub feeds: crate::feed::Seats,
    pub telemetry: crate::telemetry::Telemetry,
    pub subscribers: Subscribers,
    /// What a legacy client sends about a request that is open on another node.
    pub signals: Arc<Line<(uuid::Uuid, Signal), ()>>,
    pub passwords: Passwords,
    pub sso: Sso,
    /// Of apps' grants.
    pub refreshes: Throttle<TokenId>,
    pub work: Work,
}

impl Gateway {
    async fn open(
        settings: Settings,
        log: Log,
        data_dir: &Path,
        address: SocketAddr,
    ) -> anyhow::Result<Arc<Self>> {
        let work = Work::default();
        let public_url =
            settings.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let public_url = public_url.unwrap_or_else(|| serve::local_url(address));
        let accounts = Accounts::open(log.clone(), &public_url, settings.allow_insecure_mcp, &work).await?;
        let gateway = Arc::new(Self {
            public_url,
            contexts: Contexts::open(log.clone(), settings.limits, &work).await?,
            timeline: Timeline::open(log.clone(), settings.database_url.as_ref(), data_dir, &work).await?,
            rules: Rules::open(&log, &work).await?,
            models: Models::open(log.clone(), settings.limits, data_dir, &work).await?,
            index: Index::new(settings.search_model.clone()),
            catalog: Catalog::open(log.clone(), accounts.clone(), &settings, &work)?,
            accounts,
            feeds: Default::default(),
            historian: Historian::new(log.clone()),
            telemetry: crate::telemetry::Telemetry::from_environment(&work)?,
            capacity: Semaphore::new(settings.limits.max_calls_in_flight).into(),
            bodies: Bodies::up_to(settings.limits.max_request_bytes),
            subscribers: Subscribers::open(&log, &work),
            signals: Line::new(&log, "signals"),
            passwords: Passwords::open(&log, &work),
            sso: Sso::default(),
            refreshes: apps::refresh_throttle(&log, &work, settings.app_token_lifetime),
            settings,
            log,
            work,
        });
        gateway.work.in_background(gateway.clone().forget_unlisted());
        let semantic = gateway.index.semantic.clone();
        gateway.work.in_background(semantic.keep(gateway.log.clone(), data_dir.join("search-vectors")));
        Ok(gateway)
    }

    /// The rules as they are now.
    pub fn view(&self) -> Arc<ControlView> {
        self.log.control().view()
    }

    /// For what the gateway does by itself.
    pub fn command(&self) -> Command {
        Command::new(self.log.clone(), None, Precondition::default())
    }

    async fn forget_unlisted(self: Arc<Self>) {
        let (mut changes, mut servers) = (self.log.control().changes(), self.view().servers.clone());
        while changes.changed().await.is_ok() {
            let view = self.view();
            if !view.servers.ptr_eq(&servers) {
                self.index.retain(&view);
                self.catalog.schemas.retain(&view);
                servers = view.servers.clone();
            }
        }
    }
}
