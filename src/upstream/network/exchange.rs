//! One HTTP/1.1 request and its reply, framed by `ureq-proto`.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use futures_util::Stream;
use hyper::{Method, Request, header::CONTENT_LENGTH};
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
    call: Box<Call<RecvResponse>>,
}

/// A reply's body. Once it is read to its end, its connection goes back to the pool.
pub struct Arriving(Option<(Box<Call<RecvBody>>, Lease)>);

impl Exchange {
    /// A proxy that forwards the request is told the whole URL.
    pub fn of(mut request: Request<()>, body: Bytes, is_forwarded: bool) -> Option<Self> {
        if request.method() == Method::POST {
            request.headers_mut().insert(CONTENT_LENGTH, body.len().into());
        }
        let (uri, lines) = (request.uri(), request.headers().iter());
        let target = [uri.host(), Some(uri.path()), uri.query()].into_iter().flatten().map(str::len);
        let lines = lines.map(|(name, value)| name.as_str().len() + value.len() + 4);
        let mut head = vec![0; 64 + target.chain(lines).sum::<usize>()];
        let mut call = Call::new(request).ok()?;
        call.absolute_form(is_forwarded);
        let mut call = call.proceed();
        let length = call.write(&mut head).ok()?;
        head.truncate(length);
        let call = match call.proceed().ok()?? {
            SendRequestResult::RecvResponse(call) => call,
            SendRequestResult::SendBody(mut call) => {
                call.consume_direct_write(body.len()).ok()?;
                call.proceed()?
            }
            SendRequestResult::Await100(_) => return None,
        };
        Some(Self { head: head.into(), body, call: call.into() })
    }

    pub async fn run(self, mut lease: Lease) -> Result<hyper::Response<Arriving>, Fault> {
        let (Self { head, body, mut call }, connection) = (self, &mut lease.connection);
        connection.queue(head, body);
        let reply = 'head: loop {
            if !poll_fn(|task| connection.poll_more(task)).await? {
                return Err(Fault::ConnectionLost);
            }
            // Interim replies are passed over.
            while let (used @ 1.., reply) = call.try_response(&connection.unread, false).or(Err(NOT_HTTP))? {
                connection.unread.advance(used);
                if let Some(reply) = reply {
                    break 'head reply;
                }
            }
        };
        let must_close = match call.proceed().ok_or(NOT_HTTP)? {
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
