//! A database that several nodes share: the one on duty writes it, and all read it.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Resets, State, Timeline};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Timeline {
    pub(super) fn has_other_writers(&self) -> bool {
        self.store.is_shared() && self.log.fleet().is_shared()
    }

    /// Asks the database itself, which another node may have filled or emptied.
    pub(super) async fn reach_in_database(&self, sequence: u64) {
        while self.store.reach(sequence).await.is_err() {
            sleep(CHECK_INTERVAL / 4).await;
        }
    }

    /// The node on duty writes the database, and the others note how far it has come.
    pub(super) async fn share_database(&self, resets: &mut Resets) -> anyhow::Result<()> {
        let fleet = self.log.fleet();
        loop {
            if fleet.is_on_duty() {
                let mut settled = None;
                tokio::select! {
                    ended = self.follow_until_emptied(&mut settled, resets) => ended?,
                    () = fleet.until_duty_is(false) => {}
                }
            } else {
                tokio::select! {
                    ended = self.look_on(resets) => ended?,
                    () = fleet.until_duty_is(true) => {}
                }
            }
        }
    }

    async fn look_on(&self, resets: &mut Resets) -> anyhow::Result<()> {
        self.store.prepare().await?;
        loop {
            self.state.send_replace(State::Following { position: self.store.checkpoint().await? });
            if let Ok(Some(done)) = timeout(CHECK_INTERVAL, resets.recv()).await {
                self.store.reset().await?;
                self.state.send_replace(State::CatchingUp);
                // The asker may have stopped waiting.
                done.send(()).ok();
            }
        }
    }

    /// Ends without an error when following has to begin again from the database's own checkpoint.
    pub(super) async fn follow_until_emptied(
        &self,
        unsettled: &mut Option<u64>,
        resets: &mut Resets,
    ) -> anyhow::Result<()> {
        tokio::select! {
            ended = self.follow(unsettled, resets) => ended,
            () = self.until_emptied(), if self.store.is_shared() => Ok(()),
        }
    }

    /// Resolves once the database may have lost what we wrote: to a failure, or to another node's rebuild.
    async fn until_emptied(&self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let State::Following { position } = self.state()
                && !self.store.checkpoint().await.is_ok_and(|checkpoint| checkpoint >= position)
            {
                return;
            }
        }
    }
}
