//! Syncs the private server's files, because NATS acknowledges a message before it reaches the disk.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use toolgate_events::Stream;

use super::{LogError, error::Fault, nats::check_room, store::VAULT};

/// Does nothing for a shared NATS, whose durability comes from its replicas and its own settings.
#[derive(Clone, Default)]
pub struct Disk(Option<Arc<Files>>);

struct Files {
    root: PathBuf,
    /// A failed sync may have dropped the data, and a second try would report success all the same.
    fault: Fault,
    /// In the order of the variants of `Stream`.
    progress: [Mutex<Progress>; 3],
    /// The newest synced block of each other stream.
    others: Mutex<HashMap<&'static str, u64>>,
}

#[derive(Default)]
struct Progress {
    sequence: u64,
    /// The newest block at the last sync. Blocks count from 1.
    block: u64,
}

impl Disk {
    pub fn new(root: PathBuf, fault: Fault) -> Self {
        Self(Some(Arc::new(Files { root, fault, progress: Default::default(), others: Mutex::default() })))
    }

    pub fn is_ours(&self) -> bool {
        self.0.is_some()
    }

    /// A full disk is the likely cause of whatever else goes wrong.
    pub fn explain(&self, error: LogError) -> LogError {
        self.0.as_ref().and_then(|files| check_room(&files.root).err()).map_or(error, LogError::unavailable)
    }

    /// Returns once the acknowledged message `sequence`, and all before it, are on the disk.
    pub async fn sync(&self, stream: Stream, sequence: u64) -> Result<(), LogError> {
        self.spawn(move |files| files.sync_through(stream, sequence)).await
    }

    /// Syncs what was appended to a stream that holds no events.
    pub async fn sync_other(&self, name: &'static str) -> Result<(), LogError> {
        self.spawn(move |files| {
            let mut others = files.others.lock();
            let block = others.entry(name).or_default();
            *block = sync_blocks(&files.stream(name).join("msgs"), *block, sync_file)?;
            Ok(())
        })
        .await
    }

    pub async fn sync_vault(&self) -> Result<(), LogError> {
        self.sync_messages(VAULT).await
    }

    /// Erasing rewrites and renames old blocks, so all of them are synced.
    pub async fn sync_messages(&self, name: &'static str) -> Result<(), LogError> {
        self.spawn(move |files| sync_folder(&files.stream(name).join("msgs"), 0)).await
    }

    pub async fn sync_metadata(&self, name: &'static str) -> Result<(), LogError> {
        self.spawn(move |files| sync_folder(&files.stream(name), 0)).await
    }

    pub async fn sync_everything(&self) -> Result<(), LogError> {
        self.spawn(|files| {
            sync_folder(&files.root, usize::MAX)?;
            // The folders that lead to the store may be new as well.
            files.root.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
        })
        .await
    }

    async fn spawn(
        &self,
        job: impl FnOnce(&Files) -> io::Result<()> + Send + 'static,
    ) -> Result<(), LogError> {
        if !self.is_ours() {
            return Ok(());
        }
        let disk = self.clone();
        tokio::task::spawn_blocking(move || disk.run(job)).await.map_err(LogError::uncertain)?
    }

    fn run(&self, job: impl FnOnce(&Files) -> io::Result<()>) -> Result<(), LogError> {
        let Some(files) = &self.0 else { return Ok(()) };
        job(files).map_err(|error| files.fail(&error))?;
        files.fault.check()
    }

    #[cfg(test)]
    pub fn newest_synced_block(&self, stream: Stream) -> u64 {
        self.0.as_ref().unwrap().progress[stream as usize].lock().block
    }
}

impl Files {
    fn stream(&self, name: &str) -> PathBuf {
        self.root.join("jetstream/TOOLGATE/streams").join(name)
    }

    fn fail(&self, error: &io::Error) -> LogError {
        self.fault
            .raise(LogError::Fatal(format!("cannot sync its files in {}: {error}", self.root.display())))
    }

    fn sync_through(&self, stream: Stream, sequence: u64) -> io::Result<()> {
        let mut progress = self.progress[stream as usize].lock();
        if sequence > progress.sequence {
            // The fault is raised under the lock, so that the next in line cannot miss it.
            let block = sync_blocks(&self.stream(stream.name()).join("msgs"), progress.block, sync_file)
                .inspect_err(|error| drop(self.fail(error)))?;
            *progress = Progress { sequence, block };
        }
        Ok(())
    }
}

/// Syncs the block `known` and all later ones, and returns the newest.
fn sync_blocks(folder: &Path, known: u64, sync: impl Fn(&Path) -> io::Result<bool>) -> io::Result<u64> {
    let path = |block: u64| folder.join(format!("{block}.blk"));
    // Blocks are numbered in turn and expire oldest first. Listing them would take longer as the log grows.
    let mut block = known;
    loop {
        // Asked first: a block that fills up during its sync has a tail that the next sync must cover.
        let is_newest = !path(block + 1).try_exists()?;
        if !sync(&path(block))? {
            break;
        }
        if is_newest {
            if block > known {
                File::open(folder)?.sync_all()?;
            }
            return Ok(block);
        }
        block += 1;
    }
    let mut blocks = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        blocks.extend(name.to_str().and_then(|name| name.strip_suffix(".blk")?.parse::<u64>().ok()));
    }
    let newest = *blocks.iter().max().ok_or_else(|| io::Error::other("nats-server wrote no N.blk file"))?;
    for block in blocks.into_iter().filter(|&block| block >= known.min(newest)) {
        sync(&path(block))?;
    }
    File::open(folder)?.sync_all()?;
    Ok(newest)
}

fn sync_folder(folder: &Path, depth: usize) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            sync_file(&entry.path())?;
        } else if depth > 0 {
            unless_gone(sync_folder(&entry.path(), depth - 1))?;
        }
    }
    File::open(folder)?.sync_all()
}

fn sync_file(path: &Path) -> io::Result<bool> {
    unless_gone(File::open(path).and_then(|file| file.sync_data()))
}

/// False if the server has removed the file, as it does when messages expire.
fn unless_gone(synced: io::Result<()>) -> io::Result<bool> {
    match synced {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        synced => synced.map(|()| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_fills_up_during_its_sync_is_synced_again() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["1.blk", "2.blk"].map(|name| folder.path().join(name));
        fs::write(&first, "").unwrap();
        let filling = |block: &Path| sync_file(block).inspect(|_| fs::write(&second, "").unwrap());
        let known = sync_blocks(folder.path(), 1, filling).unwrap();

        let synced = Mutex::new(Vec::new());
        let noting = |block: &Path| sync_file(block).inspect(|_| synced.lock().push(block.to_owned()));
        assert_eq!(sync_blocks(folder.path(), known, noting).unwrap(), 2);
        assert_eq!(synced.into_inner(), [first, second]);
    }
}
