//! One connection's bytes. It has no task: whoever waits for its reply does its reading and writing.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut, buf::Chain};
use futures_util::FutureExt;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    task::coop::unconstrained,
};
use tokio_util::io::{poll_read_buf, poll_write_buf};

use super::dialer::{Route, Socket};
use crate::upstream::error::Fault;

const LEAST_READ: usize = 4 << 10;
/// Also the most that a reply's head may hold.
const MOST_READ: usize = 256 << 10;

pub struct Connection {
    socket: TokioIo<Box<dyn Socket>>,
    /// A request's head and body, until they are written and flushed.
    unsent: Option<Chain<Bytes, Bytes>>,
    is_broken: bool,
    /// It has no room while nothing arrives, so that a waiting call holds no buffer.
    pub unread: BytesMut,
    /// It grows with the replies.
    read_size: usize,
}

impl Connection {
    pub async fn open(route: &Route) -> Result<Box<Self>, Fault> {
        let (socket, unread) = (TokioIo::new(route.dial().await?), BytesMut::new());
        Ok(Box::new(Self { socket, unsent: None, is_broken: false, unread, read_size: LEAST_READ }))
    }

    pub fn queue(&mut self, head: Bytes, body: Bytes) {
        self.unsent = Some(head.chain(body));
    }

    /// Adds to `unread`, and says whether the server goes on. It writes meanwhile, as a reply may come early.
    pub fn poll_more(&mut self, task: &mut Context<'_>) -> Poll<Result<bool, Fault>> {
        if let Poll::Ready(written) = self.poll_write(task) {
            // A server that has stopped reading may have said why.
            self.is_broken |= written.is_err();
            self.unsent = None;
        }
        if self.unread.len() > MOST_READ {
            return Poll::Ready(Err(Fault::BadReply("the reply's headers or framing are too long")));
        }
        self.unread.reserve(self.read_size);
        let read = poll_read_buf(Pin::new(&mut self.socket), task, &mut self.unread);
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        let count = ready!(read).map_err(|_| Fault::ConnectionLost)?;
        self.read_size = self.read_size.max(2 * count).min(MOST_READ);
        Poll::Ready(Ok(count > 0))
    }

    fn poll_write(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while unsent.has_remaining() {
            if ready!(poll_write_buf(Pin::new(&mut self.socket), task, unsent))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.socket).poll_flush(task)
    }

    /// Whether nothing is left of the last exchange, and the server has not been seen to speak or hang up since.
    pub fn is_idle(&mut self) -> bool {
        let is_clean =
            !self.is_broken && self.unsent.is_none() && std::mem::take(&mut self.unread).is_empty();
        let news = poll_fn(|task| Pin::new(&mut self.socket).poll_read(task, &mut ReadBuf::new(&mut [0])));
        // A yield for the task's budget would pass for silence.
        is_clean && unconstrained(news).now_or_never().is_none()
    }
}
