//! The open connections. Those that keep us waiting are closed, and sooner when others need their place.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use hyper_util::server::graceful::{GracefulConnection, GracefulShutdown};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::AbortHandle,
    time::{Interval, MissedTickBehavior, interval},
};

use super::turn::Turn;

const ROUND: Duration = Duration::from_millis(250);
/// Two minutes: how long a client may keep us waiting. It outlasts the idle
/// time of common clients and load balancers, so that they close first and never send a call into a closing
/// connection.
const PATIENT_ROUNDS: u32 = 480;
/// The same, while there is no place for a new connection.
const CROWDED_ROUNDS: u32 = 4;
/// How many connections beyond the limit may be open to be told so.
const DOOR: usize = 32;

pub struct Connections {
    graceful: GracefulShutdown,
    limit: usize,
    seats: Arc<Semaphore>,
    door: Arc<Semaphore>,
    /// Every seat is taken by a connection that waits for us, so none can be freed.
    is_saturated: bool,
    open: Open,
}

struct Open {
    all: Vec<(Arc<Turn>, AbortHandle)>,
    rounds: Interval,
}

pub struct Place {
    pub is_at_door: bool,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        let mut rounds = interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let open = Open { all: Vec::new(), rounds };
        let (seats, door) = (Semaphore::new(limit).into(), Semaphore::new(DOOR).into());
        Self { graceful: GracefulShutdown::new(), limit, seats, door, is_saturated: false, open }
    }

    /// Resolves when there is a place for one more.
    pub fn place(&self) -> impl Future<Output = Place> + use<> {
        let (seats, door, is_saturated) = (self.seats.clone(), self.door.clone(), self.is_saturated);
        async move {
            tokio::select! {
                biased;
                Ok(_permit) = seats.acquire_owned() => Place { is_at_door: false, _permit },
                Ok(_permit) = door.acquire_owned(), if is_saturated => Place { is_at_door: true, _permit },
            }
        }
    }

    pub fn serve(
        &mut self,
        place: Place,
        turn: Arc<Turn>,
        connection: impl GracefulConnection + Send + 'static,
    ) {
        let served = self.graceful.watch(connection).map(move |_| drop(place));
        self.open.all.push((turn, tokio::spawn(served).abort_handle()));
    }

    /// One round. It can be cancelled.
    pub async fn patrol(&mut self) {
        self.open.patrol().await;
        let mut seated = self.open.all.iter().filter(|(turn, _)| !turn.is_at_door);
        let is_full = seated.clone().count() >= self.limit;
        self.is_saturated = is_full && seated.all(|(turn, _)| turn.is_ours());
        if is_full {
            self.open.make_room();
        }
    }

    /// Returns once every connection has finished its answer.
    pub async fn shutdown(self) {
        let Self { graceful, mut open, .. } = self;
        let cut = async {
            loop {
                let expendable = open.all.iter().filter(|(turn, _)| turn.is_expendable());
                expendable.for_each(|(_, task)| task.abort());
                open.patrol().await;
            }
        };
        tokio::select! {
            () = graceful.shutdown() => {}
            () = cut => {}
        }
    }
}

impl Open {
    async fn patrol(&mut self) {
        self.rounds.tick().await;
        self.all.retain(|(turn, task)| {
            if turn.count_round() > PATIENT_ROUNDS {
                task.abort();
            }
            !task.is_finished()
        });
    }

    /// Closes the eighth that has kept us waiting longest.
    fn make_room(&mut self) {
        let waits = self.all.iter().map(|(turn, task)| (turn.rounds_waited(), task));
        let mut slow: Vec<_> = waits.filter(|(rounds, _)| *rounds > CROWDED_ROUNDS).collect();
        slow.sort_unstable_by_key(|(rounds, _)| *rounds);
        slow.iter().rev().take(self.all.len().div_ceil(8)).for_each(|(_, task)| task.abort());
    }
}
