//! The idle connections to one origin.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    task::coop::unconstrained,
    time::{Instant, sleep},
};

use super::{Chunks, Response, connection::Connection, dialer::Route};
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

/// A connection in use. Dropping it returns it to its pool, if it can take another request.
pub struct Lease {
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(route: Route) -> Arc<Self> {
        Arc::new(Self { route, idle: Mutex::default() })
    }

    pub async fn send(self: &Arc<Self>, mut request: Request<Full<Bytes>>) -> Result<Response, Fault> {
        loop {
            let (mut connection, is_new) = match self.take() {
                Some(connection) => (connection, false),
                None => (Box::pin(Connection::open(&self.route)).await?, true),
            };
            // If it yielded for the task's budget, nothing would wake it.
            let mut reply = pin!(unconstrained(connection.requests.try_send_request(request)));
            let mut failure = match poll_fn(|task| connection.drive(task, |own| reply.as_mut().poll(own)))
                .await
            {
                Ok(reply) => {
                    return Ok(Chunks::of(reply, Lease { connection: Some(connection), pool: self.clone() }));
                }
                Err(failure) => failure,
            };
            // hyper hands a request back only if it has written none of it.
            request = match failure.take_message() {
                Some(unwritten) if !is_new => unwritten,
                Some(_) => return Err(Fault::Unreachable("the server closed the connection at once")),
                None if failure.error().is_parse() => return Err(Fault::BadReply("the reply is not HTTP")),
                None => return Err(Fault::ConnectionLost),
            };
        }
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
    pub fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("it is taken only by `drop`")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take()
            && connection.is_idle()
        {
            self.pool.put(connection);
        }
    }
}
