//! The idle connections to one origin.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use super::{connection::Connection, dialer::Route};
use crate::upstream::error::Fault;

/// Node and uvicorn close an idle connection after 5 s, and a call that crosses that close is lost in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Pool {
    pub route: Route,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Each with the end of its life, the newest last.
    connections: VecDeque<(Instant, Box<Connection>)>,
    is_swept: bool,
}

/// A connection in use. Dropping it closes the connection.
pub struct Lease {
    pub connection: Box<Connection>,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(route: Route) -> Arc<Self> {
        Arc::new(Self { route, idle: Mutex::default() })
    }

    /// A failure here proves that nothing was sent.
    pub async fn lease(self: &Arc<Self>) -> Result<Lease, Fault> {
        while let Some(mut connection) = self.take() {
            if connection.is_idle() {
                return Ok(Lease { connection, pool: self.clone() });
            }
        }
        let mut connection = Box::pin(Connection::open(&self.route)).await?;
        if !connection.is_idle() {
            return Err(Fault::Unreachable("the server closed the connection at once"));
        }
        Ok(Lease { connection, pool: self.clone() })
    }

    /// The newest, so that those which are not needed expire.
    fn take(&self) -> Option<Box<Connection>> {
        let (expiry, connection) = self.idle.lock().connections.pop_back()?;
        (Instant::now() < expiry).then_some(connection)
    }

    fn put(self: &Arc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        idle.connections.push_back((Instant::now() + IDLE_TIMEOUT, connection));
        if !idle.is_swept
            && let Ok(runtime) = Handle::try_current()
        {
            idle.is_swept = true;
            runtime.spawn(Self::sweep(Arc::downgrade(self)));
        }
    }

    /// Closes expired connections, until there are none left to expire.
    async fn sweep(pool: Weak<Self>) {
        loop {
            sleep(IDLE_TIMEOUT / 8).await;
            let Some(pool) = pool.upgrade() else { return };
            let (mut idle, now) = (pool.idle.lock(), Instant::now());
            let count = idle.connections.partition_point(|(expiry, _)| *expiry <= now);
            let expired: Vec<_> = idle.connections.drain(..count).collect();
            let goes_on = !idle.connections.is_empty();
            idle.is_swept = goes_on;
            drop((idle, expired));
            if !goes_on {
                return;
            }
        }
    }
}

impl Lease {
    /// The reply has been read to its end.
    pub fn end(mut self, must_close: bool) {
        if !must_close && self.connection.is_idle() {
            self.pool.put(self.connection);
        }
    }
}
