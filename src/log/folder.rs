//! The data folder, which only its owner may read and only one gateway may use.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::Context;

/// Creates the folder and keeps other gateways out for as long as the returned file is open.
pub fn claim(folder: &Path) -> anyhow::Result<File> {
    create(folder)
        .and_then(|()| try_lock(&folder.join("lock")))
        .with_context(|| format!("cannot use the data folder {}", folder.display()))?
        .with_context(|| format!("another toolgate is using the data folder {}", folder.display()))
}

pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// `None` while someone else holds the lock.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Replaces a file, whole and durably, with one that only its owner can read.
pub fn write_private(path: &Path, content: &str) -> anyhow::Result<()> {
    let write = || {
        let draft = path.with_extension("new");
        let mut file = File::options().create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(content.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(path.with_file_name("."))?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
