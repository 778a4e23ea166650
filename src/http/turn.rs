//! Whether a connection waits for us or for its client.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use axum::response::Response;
use hyper::body::{Body, Frame, SizeHint};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::Expendable;

/// A client that has sent or taken this much is making progress, and our wait for it starts again.
const PROGRESS: usize = 16 << 10;

#[derive(Default)]
pub struct Turn {
    pub is_at_door: bool,
    /// The answers under way, less the request bodies that are still to come.
    owed: AtomicI32,
    /// The client takes no more of what we write.
    is_blocked: AtomicBool,
    rounds_waited: AtomicU32,
    is_expendable: AtomicBool,
}

/// Counts towards [`Turn::owed`] for as long as it lives.
pub struct Counted<B> {
    body: B,
    _count: Count,
}

pub struct Count(Arc<Turn>, i32);

pub struct Watched {
    socket: TcpStream,
    turn: Arc<Turn>,
    moved: usize,
}

impl Turn {
    pub fn new(is_at_door: bool) -> Arc<Self> {
        Arc::new(Self { is_at_door, ..Self::default() })
    }

    pub fn is_ours(&self) -> bool {
        self.owed.load(Relaxed) > 0 && !self.is_blocked.load(Relaxed)
    }

    pub fn is_expendable(&self) -> bool {
        self.is_expendable.load(Relaxed)
    }

    pub fn rounds_waited(&self) -> u32 {
        self.rounds_waited.load(Relaxed)
    }

    /// How many rounds in a row have found it to be the client's turn, this one included.
    pub fn count_round(&self) -> u32 {
        if self.is_ours() {
            self.rounds_waited.store(0, Relaxed);
            return 0;
        }
        self.rounds_waited.fetch_add(1, Relaxed) + 1
    }

    pub fn watching(self: &Arc<Self>, socket: TcpStream) -> Watched {
        Watched { socket, turn: self.clone(), moved: 0 }
    }

    pub fn answering(self: &Arc<Self>) -> Count {
        self.rounds_waited.store(0, Relaxed);
        self.count(1)
    }

    pub fn receiving<B: Body>(self: &Arc<Self>, body: B) -> Counted<B> {
        Counted { _count: self.count(if body.is_end_stream() { 0 } else { -1 }), body }
    }

    fn count(self: &Arc<Self>, amount: i32) -> Count {
        self.owed.fetch_add(amount, Relaxed);
        Count(self.clone(), amount)
    }
}

impl Count {
    /// The answer is under way until the last of this body has been taken.
    pub fn with(self, response: Response) -> Response<Counted<axum::body::Body>> {
        if response.extensions().get::<Expendable>().is_some() {
            self.0.is_expendable.store(true, Relaxed);
        }
        response.map(|body| Counted { body, _count: self })
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.0.owed.fetch_sub(self.1, Relaxed);
    }
}

impl<B: Body + Unpin> Body for Counted<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(task)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Watched {
    fn note(&mut self, bytes: usize) {
        self.moved += bytes;
        if self.moved >= PROGRESS {
            self.moved = 0;
            self.turn.rounds_waited.store(0, Relaxed);
        }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.socket).poll_read(task, buffer);
        self.note(buffer.filled().len() - before);
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(task, pieces);
        self.turn.is_blocked.store(written.is_pending(), Relaxed);
        written.map_ok(|bytes| {
            self.note(bytes);
            bytes
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(task)
    }
}
