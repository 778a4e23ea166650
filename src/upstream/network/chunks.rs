//! A reply's body, decompressed.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use hyper::header::CONTENT_ENCODING;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Response, exchange::Arriving};
use crate::upstream::error::Fault;

pub struct Chunks(Coding);

enum Coding {
    Identity(Arriving),
    Gzip(Pin<Box<dyn Stream<Item = Result<Bytes, Fault>> + Send + Sync>>),
}

impl Chunks {
    pub(super) fn of(reply: hyper::Response<Arriving>) -> Response {
        let coding = reply.headers().get(CONTENT_ENCODING);
        let is_gzip = coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        reply.map(|body| {
            if !is_gzip || body.length() == Some(0) {
                return Self(Coding::Identity(body));
            }
            let mut decoder = GzipDecoder::new(StreamReader::new(body.map_err(io::Error::other)));
            decoder.multiple_members(true);
            let damaged = Fault::BadReply("the reply could not be decompressed");
            let chunks = ReaderStream::new(decoder).map_err(move |error| error.downcast().unwrap_or(damaged));
            Self(Coding::Gzip(Box::pin(chunks)))
        })
    }

    pub fn announced_length(&self) -> Option<u64> {
        match &self.0 {
            Coding::Identity(arriving) => arriving.length(),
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
