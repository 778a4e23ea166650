//! One HTTP/1.1 connection. It has no task: whoever waits for its reply does its reading and writing.

use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::client::conn::http1;

use super::dialer::{Route, Socket};
use crate::upstream::error::Fault;

pub struct Connection {
    pub requests: http1::SendRequest<Full<Bytes>>,
    /// Dropping it, once it has ended, is what tells a waiting request or body.
    wire: Option<http1::Connection<Box<dyn Socket>, Full<Bytes>>>,
}

impl Connection {
    pub async fn open(route: &Route) -> Result<Box<Self>, Fault> {
        let opened = http1::handshake(route.dial().await?).await;
        let (requests, wire) = opened.map_err(|_| Fault::Unreachable("no connection could be made"))?;
        Ok(Box::new(Self { requests, wire: Some(wire) }))
    }

    /// Reads and writes what it can, and then asks `waiting`, which only this connection can bring forward.
    pub fn drive<T>(
        &mut self,
        task: &mut Context<'_>,
        waiting: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if self.wire.as_mut().is_some_and(|wire| wire.poll_unpin(task).is_ready()) {
            self.wire = None;
        }
        waiting(&mut Context::from_waker(Waker::noop()))
    }

    /// Whether the last reply was read to its end, and the server has not been seen to hang up since.
    pub fn is_idle(&mut self) -> bool {
        let _ = self.drive(&mut Context::from_waker(Waker::noop()), |_| Poll::Ready(()));
        self.wire.is_some() && self.requests.is_ready()
    }
}
