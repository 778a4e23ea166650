//! Notices when the private server must be stopped. NATS 2.9 hangs for good once a write finds the disk full.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use async_nats::{ConnectOptions, jetstream};
use futures_util::TryStreamExt;
use tokio::time::{sleep, timeout};

use super::PATIENCE;

/// More than the log grows between two looks, and than a start of the server writes.
const RESERVE_MIB: u64 = 32;
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBES: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error("the disk is full: the event log needs {RESERVE_MIB} MiB free in {}", .0.display())]
pub struct DiskFull(PathBuf);

/// A folder that cannot be asked fails with a better message when it is used.
pub fn check_room(folder: &Path) -> Result<(), DiskFull> {
    match rustix::fs::statvfs(folder) {
        Ok(disk) if disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVE_MIB << 20 => {
            Err(DiskFull(folder.into()))
        }
        _ => Ok(()),
    }
}

pub async fn until_full(folder: &Path) -> DiskFull {
    loop {
        match check_room(folder) {
            Ok(()) => sleep(LOOK_INTERVAL).await,
            Err(full) => return full,
        }
    }
}

pub async fn until_room(folder: &Path) {
    while check_room(folder).is_err() {
        sleep(LOOK_INTERVAL).await;
    }
}

/// For a disk that was full only between two looks. Listing the streams takes the lock of each.
pub async fn until_hung(address: &str, password: &str) {
    let probe = async || {
        let options = ConnectOptions::with_user_and_password("toolgate".into(), password.into());
        let streams = jetstream::new(options.connect(address).await.ok()?).streams();
        streams.try_for_each(async |_| Ok(())).await.ok()
    };
    let mut failures = 0;
    while failures < PROBES {
        sleep(PROBE_INTERVAL).await;
        failures = if matches!(timeout(PATIENCE, probe()).await, Ok(Some(()))) { 0 } else { failures + 1 };
    }
}
