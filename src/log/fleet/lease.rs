//! A node serves only under a lease, and a command waits for every node that holds one.
//!
//! Renewals and announcements of a revision are both appends to the roster, so they have one order. A renewal
//! after an announcement counts only once the node has applied that revision. One before it is on the roster
//! that the command read, and the command waits until that node has confirmed, or its lease has lapsed.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use toolgate_events::{NodeId, Revision};

use super::{
    Fleet,
    roster::{self, Roster, Sightings},
};
use crate::log::{
    Control, LogError,
    nats::{Nats, RETRY},
};

const BEAT: Duration = Duration::from_millis(500);
const TERM: Duration = Duration::from_secs(4);
/// A term, and a margin for clocks that run at different speeds.
const SILENCE: Duration = Duration::from_millis(4200);
/// How long one renewal may take, so that a lost request does not cost the lease.
const ATTEMPT: Duration = Duration::from_millis(1500);
/// How long a command keeps trying to announce its revision.
const ANNOUNCING: Duration = Duration::from_secs(8);
const APPLIED: &str = "applied";
const LEFT: &str = "left";

pub struct Lease {
    origin: Instant,
    /// In milliseconds from `origin`.
    end: AtomicU64,
    /// Held throughout a renewal, since two of one node would only spoil each other.
    sightings: Mutex<Sightings>,
    /// The revision that each other node has said that it has applied.
    applied: watch::Sender<HashMap<NodeId, Revision>>,
    /// The highest revision that is known to be in force everywhere.
    enforced: AtomicU64,
    /// Brings the next renewal forward.
    hurry: Notify,
    is_ignored: bool,
}

impl Lease {
    pub async fn open(nats: &Nats) -> Result<Self, LogError> {
        roster::create_stream(nats).await?;
        // The fault test shows with this that its checker can fail. A release build has no such switch.
        #[cfg(debug_assertions)]
        let is_ignored = std::env::var_os("TOOLGATE_TEST_IGNORE_LEASES").is_some();
        #[cfg(not(debug_assertions))]
        let is_ignored = false;
        Ok(Self {
            origin: Instant::now(),
            end: AtomicU64::new(0),
            sightings: Mutex::default(),
            applied: watch::Sender::default(),
            enforced: AtomicU64::new(0),
            hurry: Notify::new(),
            is_ignored,
        })
    }

    pub fn check(&self) -> Result<(), LogError> {
        if Instant::now() < self.end() || (self.is_ignored && self.end() > self.origin) {
            return Ok(());
        }
        Err(LogError::unavailable("this gateway has no lease, so its rules may be out of date"))
    }

    /// Resolves when the lease would lapse without a renewal.
    pub async fn lapse(&self) {
        if self.is_ignored { std::future::pending().await } else { sleep_until(self.end()).await }
    }

    pub async fn keep(&self, fleet: &Fleet, control: &Control) {
        tokio::join!(self.keep_renewing(fleet, control), confirm(fleet, control), self.listen(fleet));
    }

    pub async fn enforce(&self, fleet: &Fleet, revision: Revision) -> Result<(), LogError> {
        if self.enforced.load(Ordering::Acquire) >= revision || self.is_ignored {
            return Ok(());
        }
        let deadline = Instant::now() + ANNOUNCING;
        while let Err(error) = self.renew(fleet, revision).await {
            if Instant::now() > deadline {
                return Err(LogError::uncertain(format!("the other gateways may not have it yet: {error}")));
            }
            sleep(RETRY).await;
        }
        let confirmed = async {
            let (mut nodes, mut applied) = (fleet.nodes(), self.applied.subscribe());
            let has_applied = |node: &NodeId| {
                *node == fleet.node() || self.applied.borrow().get(node).is_some_and(|&at| at >= revision)
            };
            while !nodes.borrow_and_update().iter().all(has_applied) {
                tokio::select! {
                    _ = nodes.changed() => {}
                    _ = applied.changed() => {}
                }
            }
        };
        // Past this, every lease from before the announcement has lapsed.
        drop(timeout(SILENCE, confirmed).await);
        self.enforced.fetch_max(revision, Ordering::Release);
        Ok(())
    }

    /// Renews this node's seat and announces `revision`. Returns the highest revision announced by anyone.
    pub async fn renew(&self, fleet: &Fleet, revision: Revision) -> Result<Revision, LogError> {
        self.amend(fleet, |roster| {
            roster.revision = roster.revision.max(revision);
            roster.renew(fleet.node());
        })
        .await
    }

    pub async fn give_up(&self, fleet: &Fleet) {
        self.end.store(0, Ordering::Release);
        if self.amend(fleet, |roster| roster.seats.retain(|seat| seat.node != fleet.node())).await.is_ok() {
            drop(fleet.broadcast(LEFT, &()).await);
        }
    }

    fn end(&self) -> Instant {
        self.origin + Duration::from_millis(self.end.load(Ordering::Acquire))
    }

    async fn amend(&self, fleet: &Fleet, change: impl Fn(&mut Roster)) -> Result<Revision, LogError> {
        let amend = async {
            let mut sightings = self.sightings.lock().await;
            // What kept this node from renewing has probably kept the others too, so they get a whole term.
            if Instant::now() >= self.end() {
                *sightings = Sightings::default();
            }
            loop {
                let mut roster = Roster::read(fleet).await?;
                sightings.unseat_silent(&mut roster, SILENCE);
                change(&mut roster);
                if roster.write(fleet).await? {
                    let nodes: Vec<_> = roster.seats.iter().map(|seat| seat.node).collect();
                    fleet.0.nodes.send_if_modified(|known| std::mem::replace(known, nodes.clone()) != nodes);
                    return Ok(roster.revision);
                }
                sleep(Duration::from_millis(fastrand::u64(..=2 * roster.seats.len() as u64))).await;
            }
        };
        timeout(ATTEMPT, amend).await.unwrap_or_else(|_| Err(LogError::unavailable("NATS does not answer")))
    }

    async fn keep_renewing(&self, fleet: &Fleet, control: &Control) {
        let mut is_reported = false;
        loop {
            let end = self.origin.elapsed() + TERM;
            let renewed = async {
                let announced = self.renew(fleet, control.view().revision).await?;
                // A node that cannot catch up stops renewing here, and so loses its seat and its duties.
                control.reach(announced).await;
                Ok::<_, LogError>(())
            };
            if let Err(error) = renewed.await {
                if self.check().is_err() && !std::mem::replace(&mut is_reported, true) {
                    tracing::warn!("calls are refused until the lease is renewed: {error}");
                }
                sleep(RETRY).await;
                continue;
            }
            let had_lapsed = Instant::now() >= self.end();
            self.end.store(end.as_millis() as u64, Ordering::Release);
            is_reported = false;
            if had_lapsed {
                tracing::info!(node = %fleet.node(), "holding a lease");
                fleet.0.nodes.send_modify(|_| {});
            }
            drop(timeout(BEAT, self.hurry.notified()).await);
        }
    }

    async fn listen(&self, fleet: &Fleet) {
        // Subscribing fails only once the connection is closed for good.
        let Ok((mut applied, mut left)) =
            tokio::try_join!(fleet.listen::<Revision>(APPLIED), fleet.listen::<()>(LEFT))
        else {
            return;
        };
        loop {
            tokio::select! {
                Some((node, revision)) = applied.next() => self.applied.send_modify(|applied| {
                    _ = applied.insert(node, revision);
                }),
                Some(_) = left.next() => self.hurry.notify_one(),
                else => return,
            }
        }
    }
}

/// Tells the others of each revision as it is applied, and again every beat, in case that was lost.
async fn confirm(fleet: &Fleet, control: &Control) {
    let mut changes = control.changes();
    loop {
        let revision = *changes.borrow_and_update();
        drop(fleet.broadcast(APPLIED, &revision).await);
        drop(timeout(BEAT, changes.changed()).await);
    }
}
