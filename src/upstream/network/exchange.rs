//! One HTTP/1.1 request, and its reply as `ureq-proto` reads it.

use std::{
    future::poll_fn,
    io::Write,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use futures_util::Stream;
use hyper::{
    Method, Request,
    header::{HOST, HeaderName, HeaderValue},
};
use ureq_proto::{
    BodyMode,
    client::{
        Call, RecvBodyResult, RecvResponseResult, SendRequestResult,
        state::{RecvBody, RecvResponse},
    },
};

use super::pool::Lease;
use crate::upstream::error::Fault;

const NOT_HTTP: Fault = Fault::BadReply("the reply is not HTTP");

/// A request that is ready to leave.
pub struct Exchange {
    head: Bytes,
    body: Bytes,
}

/// A reply's body. Once it is read to its end, its connection goes back to the pool.
pub struct Arriving(Option<(Box<Call<RecvBody>>, Lease)>);

impl Exchange {
    /// `target` is part of a parsed URL, so neither it nor a header can hold a line break.
    pub fn new<'a>(
        method: &Method,
        target: &str,
        headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
        body: Bytes,
    ) -> Self {
        let mut head = Vec::with_capacity(512);
        let mut put = |pieces: [&[u8]; 4]| pieces.into_iter().for_each(|piece| head.extend_from_slice(piece));
        put([method.as_str().as_bytes(), b" ", target.as_bytes(), b" HTTP/1.1\r\n"]);
        for (name, value) in headers {
            put([name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
        }
        if method == Method::POST {
            write!(head, "content-length: {}\r\n", body.len()).expect("a vector takes any bytes");
        }
        head.extend_from_slice(b"\r\n");
        Self { head: head.into(), body }
    }

    pub async fn run(self, mut lease: Lease) -> Result<hyper::Response<Arriving>, Fault> {
        let (connection, mut call) = (&mut lease.connection, None);
        connection.queue(self.head, self.body);
        let reply = 'head: loop {
            if !poll_fn(|task| connection.poll_more(task)).await? {
                return Err(Fault::ConnectionLost);
            }
            let call = call.get_or_insert_with(|| Box::new(reader().expect("any GET may be sent")));
            // Interim replies are passed over.
            while let (used @ 1.., reply) = call.try_response(&connection.unread, false).or(Err(NOT_HTTP))? {
                connection.unread.advance(used);
                if let Some(reply) = reply {
                    break 'head reply;
                }
            }
        };
        let must_close = match call.and_then(|call| call.proceed()).ok_or(NOT_HTTP)? {
            RecvResponseResult::RecvBody(call) => {
                return Ok(reply.map(|()| Arriving(Some((call.into(), lease)))));
            }
            RecvResponseResult::Redirect(call) => call.must_close_connection(),
            RecvResponseResult::Cleanup(call) => call.must_close_connection(),
        };
        lease.end(must_close);
        Ok(reply.map(|()| Arriving(None)))
    }
}

/// The library reads a reply only after writing a request, which it keeps until the end and can log, credentials
/// included. So it is given an empty one: the replies to all our methods are framed alike.
fn reader() -> Option<Call<RecvResponse>> {
    let mut call = Call::new(Request::new(())).ok()?;
    call.header(HOST, HeaderValue::from_static("a")).ok()?;
    let mut call = call.proceed();
    call.write(&mut [0; 32]).ok()?;
    let SendRequestResult::RecvResponse(call) = call.proceed().ok()?? else { return None };
    Some(call)
}

impl Arriving {
    /// How much is still to come, if the server has said.
    pub fn length(&self) -> Option<u64> {
        match self.0.as_ref().map(|(call, _)| call.body_mode()) {
            None | Some(BodyMode::NoBody) => Some(0),
            Some(BodyMode::LengthDelimited(length)) => Some(length),
            Some(BodyMode::Chunked | BodyMode::CloseDelimited) => None,
        }
    }

    fn poll_chunk(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Fault>> {
        while let Some((call, Lease { connection, .. })) = &mut self.0 {
            let mut chunk = vec![0; connection.unread.len()];
            let (used, length) = call.read(&connection.unread, &mut chunk).or(Err(NOT_HTTP))?;
            connection.unread.advance(used);
            let ends_by_closing = call.body_mode() == BodyMode::CloseDelimited;
            if call.can_proceed() && !ends_by_closing {
                self.finish();
            } else if used == 0 && !ready!(connection.poll_more(task))? {
                return Poll::Ready(if ends_by_closing { Ok(None) } else { Err(Fault::ConnectionLost) });
            }
            if length > 0 {
                chunk.truncate(length);
                return Poll::Ready(Ok(Some(chunk.into())));
            }
        }
        Poll::Ready(Ok(None))
    }

    fn finish(&mut self) {
        let Some((call, lease)) = self.0.take() else { return };
        lease.end(match call.proceed() {
            Some(RecvBodyResult::Redirect(call)) => call.must_close_connection(),
            Some(RecvBodyResult::Cleanup(call)) => call.must_close_connection(),
            None => true,
        });
    }
}

impl Stream for Arriving {
    type Item = Result<Bytes, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = ready!(self.poll_chunk(task));
        if !matches!(next, Ok(Some(_))) {
            self.0 = None;
        }
        Poll::Ready(next.transpose())
    }
}
