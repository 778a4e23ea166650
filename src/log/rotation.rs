//! Replaces the master key. At every step, a key that the operator holds opens the log.

use std::time::Duration;

use anyhow::{Context, ensure};
use secrecy::SecretString;
use tokio::time::{Instant, sleep};

use super::{
    LogSettings, folder,
    master_key::{MASTER_KEY_VARIABLE, MasterKey, wrapped_roots},
    nats::RETRY,
    store::{Store, VAULT},
    visit::Visit,
};

pub const NEW_KEY_VARIABLE: &str = "TOOLGATE_NEW_MASTER_KEY";
/// NATS erases nothing while a backup copies the vault.
const ERASE_LIMIT: Duration = Duration::from_secs(30);

/// Wraps the root secret under `new`, or a generated key, and replaces the key file if that is in use.
/// Unless they are to be kept, no other key opens the log afterwards. Returns where the new key is.
pub async fn rotate(
    settings: &LogSettings,
    new: Option<SecretString>,
    keep_old: bool,
) -> anyhow::Result<String> {
    let in_file = settings.master_key.is_none();
    ensure!(
        new.is_some() || (in_file && settings.nats_url.is_none()),
        "set {NEW_KEY_VARIABLE} to the new key, as `openssl rand -base64 32` prints: \
         one is generated only with a private NATS server and no {MASTER_KEY_VARIABLE}"
    );
    let old = MasterKey::find(settings.master_key.as_ref(), &settings.data_dir)?;
    let new = old.successor(new.as_ref(), NEW_KEY_VARIABLE)?;
    let visit = Visit::to_log(settings).await?;
    let rotated = async {
        // Of two at once, the file could end up with the key that the other has erased.
        let lock = in_file.then(|| folder::try_lock(&settings.data_dir.join("rotation.lock"))).transpose()?;
        let _lock = lock.map(|lock| lock.context("another rotation is under way")).transpose()?;
        let store = &visit.store;
        let wrapped: Vec<_> =
            wrapped_roots(&store.nats).await?.into_iter().map(|root| root.payload).collect();
        // A run that was cut off may have erased the old key's copy already.
        let root =
            old.unwrap(&wrapped, "event log").or_else(|error| new.unwrap(&wrapped, "").or(Err(error)))?;
        let sequence = store.nats.append(new.wrap(&root)?).await?;
        store.disk.sync_vault().await?;
        if in_file {
            new.save()?;
        }
        if !keep_old {
            let erased = erase_before(store, sequence).await;
            erased.context("the new key opens the log, but so may the old one: run this again")?;
        }
        anyhow::Ok(())
    };
    let rotated = rotated.await;
    rotated.and(visit.end().await)?;
    Ok(if in_file { old.source } else { new.source })
}

/// Only earlier copies are erased, so that of two rotations at once the later one survives.
async fn erase_before(store: &Store, sequence: u64) -> anyhow::Result<()> {
    let deadline = Instant::now() + ERASE_LIMIT;
    for root in wrapped_roots(&store.nats).await?.iter().filter(|root| root.sequence < sequence) {
        while let Err(error) = store.nats.erase_message(VAULT, root.sequence).await {
            ensure!(Instant::now() < deadline, error);
            sleep(RETRY).await;
        }
    }
    Ok(store.disk.sync_vault().await?)
}
