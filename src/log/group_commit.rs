//! One sync for every append that is waiting, on its own thread, while the writer sends the next batch.

use std::{io, sync::mpsc, thread};

use tokio::sync::oneshot;
use toolgate_events::Stream;

use super::{LogError, disk::Disk};

pub type Waiter = oneshot::Sender<Result<(), LogError>>;

/// Without a disk to sync, it answers at once.
pub struct GroupCommit(Option<mpsc::Sender<(u64, Vec<Waiter>)>>);

impl GroupCommit {
    pub fn start(disk: Disk, stream: Stream) -> io::Result<Self> {
        if !disk.is_ours() {
            return Ok(Self(None));
        }
        let (sender, groups) = mpsc::channel::<(u64, Vec<Waiter>)>();
        thread::Builder::new().name("group-commit".into()).spawn(move || {
            while let Ok((mut sequence, mut waiters)) = groups.recv() {
                for (later, more) in groups.try_iter() {
                    sequence = later;
                    waiters.extend(more);
                }
                answer(waiters, &disk.sync_blocking(stream, sequence));
            }
        })?;
        Ok(Self(Some(sender)))
    }

    /// Answers `waiters` once the stream is on the disk up to the acknowledged `sequence`.
    pub fn submit(&self, sequence: u64, waiters: Vec<Waiter>) {
        match &self.0 {
            Some(groups) if !waiters.is_empty() => drop(groups.send((sequence, waiters))),
            _ => answer(waiters, &Ok(())),
        }
    }
}

pub fn answer(waiters: impl IntoIterator<Item = Waiter>, result: &Result<(), LogError>) {
    for waiter in waiters {
        // A caller may have stopped waiting.
        drop(waiter.send(result.clone()));
    }
}
