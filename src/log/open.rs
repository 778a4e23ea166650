//! Starts the parts of the log in order, and runs their background tasks.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use toolgate_events::Stream;

use super::{
    Control, Fleet, LogError, LogSettings, Parts, Vault,
    backup::mark,
    disk::Disk,
    error::Fault,
    folder,
    master_key::MasterKey,
    mirrors::Mirrors,
    nats::{Nats, PrivateServer, RETRY},
    seals::{PerStream, Seals, Sources},
    store::{NODES, Store},
    writer::Writer,
};

/// How long a start waits for a shared NATS to elect its leaders.
const STARTING: Duration = Duration::from_secs(30);

pub async fn open(settings: LogSettings) -> anyhow::Result<Parts> {
    let LogSettings { data_dir, nats_url, nats: access, master_key, mirrors } = settings;
    let folder_lock = folder::claim(&data_dir)?;
    let find_key = || MasterKey::find(master_key.as_ref(), &data_dir);
    find_key()?;
    let (fault, server, workers) = (Fault::default(), Tasks::default(), Tasks::default());

    let is_shared = nats_url.is_some();
    let access = if is_shared { access } else { Default::default() };
    let mut mirrors_url = mirrors.nats_mirrors_url;
    let (url, disk) = match nats_url {
        Some(url) => (url, Disk::default()),
        None => {
            let private = PrivateServer::start(&data_dir, mirrors.analytics_listen).await?;
            mirrors_url = private.mirrors_url();
            let access = (private.url(), Disk::new(private.store(), fault.clone()));
            server.tracker.spawn(private.supervise(server.stop.clone(), fault.clone()));
            access
        }
    };
    let (nats, reads) =
        tokio::try_join!(Nats::connect_with(&url, &access), Nats::connect_with(&url, &access))?;
    let mail = if is_shared { Nats::connect_with(&url, &access).await? } else { nats.clone() };
    if nats.is_cluster && !nats.client.is_server_compatible(2, 12, 0) {
        tracing::warn!(
            "this cluster's NATS is older than 2.12, and its replicas can come to differ after a fault"
        );
    }
    let store = Store { nats, reads, disk };
    // A killed gateway may have left writes that were never synced, and they are about to be relied on.
    store.disk.sync_everything().await?;
    // The key is looked for at each try, since the one before may have generated it.
    let keys = Arc::new(patiently(&store.nats, || async { find_key()?.unlock(&store).await }).await?);

    let load = || async {
        let fleet =
            Fleet::open(store.nats.clone(), mail.clone(), keys.clone(), fault.clone(), is_shared).await?;
        let vault = Vault::load(store.clone(), keys.clone()).await?;
        let control = Control::load(store.clone(), keys.clone(), vault.clone(), fleet.clone()).await?;
        anyhow::Ok((fleet, vault, control))
    };
    let (fleet, vault, control) = patiently(&store.nats, load).await?;
    workers.run(control.clone().follow());
    workers.run(fleet.clone().keep_lease(control.clone()));
    let leased = async {
        let mut changes = fleet.nodes();
        while fleet.check().is_err() && changes.changed().await.is_ok() {}
    };
    timeout(STARTING, leased).await.ok().with_context(|| format!(
        "this gateway got no lease: NATS stores nothing, or the control stream ends before a revision that \
             {NODES} has announced"
    ))?;
    if let Some(url) = mirrors_url {
        let connect = || Mirrors::open(&url, &access, store.nats.clone(), control.clone());
        let mirrors = patiently(&store.nats, connect).await?;
        let fleet = fleet.clone();
        workers.run(async move { fleet.on_duty(|| mirrors.keep()).await });
    }

    let (sessions, task) = Writer::new(store.nats.clone(), Disk::default(), Stream::Sessions).await?;
    workers.run(task);
    let (activity, task) = Writer::new(store.nats.clone(), store.disk.clone(), Stream::Activity).await?;
    workers.run(task);
    let restored = patiently(&store.nats, || async { Ok(mark::read(&store.nats).await?) }).await?;
    let written = PerStream { sessions: sessions.trail(), activity: activity.trail() };
    let seals =
        Seals::new(Sources { store: store.clone(), keys: keys.clone(), control: control.clone(), written });
    workers.run(seals.clone().keep_sealing(fleet.clone()));
    Ok(Parts {
        store,
        keys,
        restored,
        control,
        fleet,
        doubts: Default::default(),
        vault,
        sessions,
        activity,
        seals,
        fault,
        workers,
        server,
        folder_lock,
    })
}

/// Outlasts an election, and the refusals that a cluster gives while another gateway creates the same stream.
pub async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(
    nats: &Nats,
    step: impl Fn() -> F,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + STARTING;
    loop {
        let error = match step().await {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let may_pass =
            matches!(error.downcast_ref(), Some(LogError::Unavailable(_) | LogError::Uncertain(_)));
        if !(may_pass && nats.is_cluster && Instant::now() < deadline) {
            return Err(error);
        }
        tracing::debug!("the start waits: {error:#}");
        sleep(RETRY * fastrand::u32(1..=5)).await;
    }
}

/// Background tasks that are told to stop when this is dropped.
#[derive(Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
}

impl Tasks {
    fn run(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
