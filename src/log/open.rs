//! Starts the parts of the log in order, and runs their background tasks.

use std::sync::Arc;

use tokio_util::{sync::CancellationToken, task::TaskTracker};
use toolgate_events::Stream;

use super::{
    Control, LogSettings, Parts, Vault,
    disk::Disk,
    error::Fault,
    folder,
    master_key::MasterKey,
    mirrors::Mirrors,
    nats::{Nats, PrivateServer},
    seals::{PerStream, Seals, Sources},
    store::Store,
    tenure::{Holder, Tenure},
    writer::Writer,
};

pub async fn open(settings: LogSettings) -> anyhow::Result<Parts> {
    let LogSettings { data_dir, nats_url, master_key, mirrors } = settings;
    let folder_lock = folder::claim(&data_dir)?;
    let master_key = MasterKey::find(master_key.as_ref(), &data_dir)?;
    let (fault, server, workers) = (Fault::default(), Tasks::default(), Tasks::default());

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
    let (nats, reads) = tokio::try_join!(Nats::connect(&url), Nats::connect(&url))?;
    let store = Store { nats, reads, disk };
    // A killed gateway may have left writes that were never synced, and they are about to be relied on.
    store.disk.sync_everything().await?;
    let keys = Arc::new(master_key.unlock(&store).await?);

    let tenure = if store.disk.is_ours() {
        Tenure::unopposed(fault.clone())
    } else {
        let holder = Holder::take_office(store.nats.clone(), keys.clone(), fault.clone()).await?;
        let tenure = holder.tenure();
        workers.tracker.spawn(holder.serve(workers.stop.clone()));
        tenure
    };
    let vault = Vault::load(store.clone(), keys.clone()).await?;
    let control = Control::load(store.clone(), keys.clone(), vault.clone(), tenure).await?;
    workers.run(control.clone().follow());
    if let Some(url) = mirrors_url {
        workers.run(Mirrors::open(&url, store.nats.clone(), control.clone()).await?.keep());
    }

    let (sessions, task) = Writer::new(store.nats.clone(), Disk::default(), Stream::Sessions).await?;
    workers.run(task);
    let (activity, task) = Writer::new(store.nats.clone(), store.disk.clone(), Stream::Activity).await?;
    workers.run(task);
    let writers = PerStream { sessions: sessions.clone(), activity: activity.clone() };
    let seals =
        Seals::new(Sources { store: store.clone(), keys: keys.clone(), control: control.clone(), writers });
    workers.run(seals.clone().keep_sealing());
    Ok(Parts { store, keys, control, vault, sessions, activity, seals, fault, workers, server, folder_lock })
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
