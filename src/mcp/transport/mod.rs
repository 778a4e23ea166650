//! MCP over streamable HTTP from the server's side, for clients of both eras. What is served is a [`Service`].

mod client;
mod era;
mod framing;
mod jsonrpc;
mod post;
mod results;
mod service;
mod session;
mod streams;

use std::sync::Arc;

pub use client::Client;
pub use era::{Era, Fields, check_mirror, decode_header};
pub use framing::Rejection;
pub use jsonrpc::{Answer, Incoming, Request, RpcError, Signal};
pub use post::{Answering, at_once};
pub use service::{Change, Changes, Service};
pub use streams::Filter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{gateway::Work, http::Problem};

/// What outlives one HTTP request. It knows neither tokens nor the log.
pub struct Transport {
    work: Work,
    limit: usize,
    calls: Arc<Semaphore>,
    /// Counted apart from calls, so that idle listeners never crowd those out.
    streams: Arc<Semaphore>,
    waiting: client::Waiting,
}

impl Transport {
    /// `calls` holds one permit for each request that may be in flight. As many streams may be open.
    pub fn new(work: Work, calls: Arc<Semaphore>) -> Arc<Self> {
        let limit = calls.available_permits();
        Arc::new(Self {
            work,
            limit,
            calls,
            streams: Semaphore::new(limit).into(),
            waiting: Default::default(),
        })
    }

    /// Gives the signal back if its request is not open here.
    pub fn deliver(&self, session: uuid::Uuid, signal: Signal) -> Option<Signal> {
        self.waiting.deliver(session, signal)
    }

    fn reserve(
        &self,
        of: &Arc<Semaphore>,
        count: usize,
        what: &str,
    ) -> Result<OwnedSemaphorePermit, Problem> {
        of.clone().try_acquire_many_owned(count.try_into().unwrap_or(u32::MAX)).map_err(|_| {
            let limit = self.limit;
            Problem::unavailable(
                "overloaded",
                format_args!("the limit of {limit} {what} is reached; nothing was sent"),
            )
        })
    }
}
