//! A reply's body, decompressed.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use hyper::{
    body::{Body, Incoming},
    header::CONTENT_ENCODING,
};
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Response, pool::Lease};
use crate::upstream::error::Fault;

pub struct Chunks(Coding);

enum Coding {
    Identity(Arriving),
    Gzip(Pin<Box<dyn Stream<Item = Result<Bytes, Fault>> + Send + Sync>>),
}

/// The body is dropped first, so that its connection knows that nobody waits for the rest.
struct Arriving {
    body: Incoming,
    lease: Lease,
}

impl Chunks {
    pub(super) fn of(reply: hyper::Response<Incoming>, lease: Lease) -> Response {
        let coding = reply.headers().get(CONTENT_ENCODING);
        let is_gzip = coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        reply.map(|body| {
            if !is_gzip || body.is_end_stream() {
                return Self(Coding::Identity(Arriving { body, lease }));
            }
            let mut decoder =
                GzipDecoder::new(StreamReader::new(Arriving { body, lease }.map_err(io::Error::other)));
            decoder.multiple_members(true);
            let damaged = Fault::BadReply("the reply could not be decompressed");
            let chunks = ReaderStream::new(decoder).map_err(move |error| error.downcast().unwrap_or(damaged));
            Self(Coding::Gzip(Box::pin(chunks)))
        })
    }

    pub fn announced_length(&self) -> Option<u64> {
        match &self.0 {
            Coding::Identity(arriving) => arriving.body.size_hint().exact(),
            Coding::Gzip(_) => None,
        }
    }
}

impl Stream for Chunks {
    type Item = Result<Bytes, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match &mut self.0 {
            Coding::Identity(arriving) => arriving.poll_next_unpin(task),
            Coding::Gzip(chunks) => chunks.poll_next_unpin(task),
        }
    }
}

impl Stream for Arriving {
    type Item = Result<Bytes, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { body, lease } = &mut *self;
        loop {
            let Some(frame) =
                ready!(lease.connection().drive(task, |own| Pin::new(&mut *body).poll_frame(own)))
            else {
                return Poll::Ready(None);
            };
            // Any other frame holds trailers.
            if let Ok(chunk) = frame.map_err(|_| Fault::ConnectionLost)?.into_data() {
                return Poll::Ready(Some(Ok(chunk)));
            }
        }
    }
}
