//! Reaches a log from outside a gateway: on a shared NATS, beside a running gateway, or in a stopped one's folder.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use secrecy::SecretString;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{
    LogSettings,
    disk::Disk,
    error::Fault,
    folder,
    nats::{Nats, NatsSettings, PrivateServer},
    open::patiently,
    store::Store,
};

pub struct Visit {
    pub store: Store,
    /// The private server, if it runs for this visit alone.
    server: Option<(CancellationToken, JoinHandle<()>)>,
    _folder_lock: Option<File>,
}

impl Visit {
    /// To a log that exists, whether or not a gateway is serving it.
    pub async fn to_log(settings: &LogSettings) -> anyhow::Result<Self> {
        let LogSettings { data_dir, nats_url, .. } = settings;
        let visit = match nats_url {
            Some(url) => Self::connect(url, &settings.nats, Disk::default()).await?,
            None => Self::to_private_log(data_dir).await?,
        };
        let store = &visit.store;
        patiently(&store.nats, || store.check_not_restoring()).await?;
        ensure!(!store.is_empty().await?, "there is no event log on this NATS");
        Ok(visit)
    }

    /// Keeps gateways out of the data folder meanwhile.
    pub async fn alone(settings: &LogSettings) -> anyhow::Result<Self> {
        let lock = folder::claim(&settings.data_dir)?;
        let visit = match &settings.nats_url {
            Some(url) => Self::connect(url, &settings.nats, Disk::default()).await?,
            None => Self::start_server(&settings.data_dir).await?,
        };
        Ok(Self { _folder_lock: Some(lock), ..visit })
    }

    pub async fn end(self) -> anyhow::Result<()> {
        self.store.nats.close().await;
        if let Some((stop, stopped)) = self.server {
            stop.cancel();
            stopped.await?;
            self.store.disk.sync_everything().await?;
        }
        Ok(())
    }

    async fn to_private_log(data_dir: &Path) -> anyhow::Result<Self> {
        let store = data_dir.join("nats/store");
        ensure!(
            store.is_dir(),
            "there is no event log in {}: name its folder with --data-dir, or its NATS with --nats-url",
            data_dir.display()
        );
        if let Some(lock) = folder::try_lock(&data_dir.join("lock"))? {
            return Ok(Self { _folder_lock: Some(lock), ..Self::start_server(data_dir).await? });
        }
        let url = fs::read_to_string(data_dir.join("nats/url")).context(
            "the gateway in this data folder runs no private NATS server: if it has a --nats-url, give the same here",
        )?;
        Self::connect_privately(&url.into(), std::path::absolute(store)?).await
    }

    async fn start_server(data_dir: &Path) -> anyhow::Result<Self> {
        let private = PrivateServer::launch(data_dir, None).await?;
        let visit = Self::connect_privately(&private.url(), private.store()).await?;
        let stop = CancellationToken::new();
        let stopped = tokio::spawn(private.supervise(stop.clone(), Fault::default()));
        Ok(Self { server: Some((stop, stopped)), ..visit })
    }

    async fn connect_privately(url: &SecretString, store: PathBuf) -> anyhow::Result<Self> {
        Self::connect(url, &NatsSettings::default(), Disk::new(store, Fault::default())).await
    }

    async fn connect(url: &SecretString, access: &NatsSettings, disk: Disk) -> anyhow::Result<Self> {
        let nats = Nats::connect_with(url, access).await?;
        Ok(Self { store: Store { reads: nats.clone(), nats, disk }, server: None, _folder_lock: None })
    }
}
