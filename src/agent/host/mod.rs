//! Serves a handler at `/invoke`, `/mcp` and `/invocations`, to whoever holds `AGENT_INVOKE_TOKEN`.

mod handler;
mod invocation;
mod mcp;
mod ring;
mod routes;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use handler::Handler;
use ring::Ring;
pub use ring::{Invocation, Invocations};
use tokio::sync::Semaphore;
use toolgate_events::Digest;

use super::{Error, settings};
use crate::{
    formats::Variables,
    gateway::{Signals, Work},
    http::{Listener, body::Bodies},
    mcp::transport::Transport,
};

const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_IN_FLIGHT: usize = 1_000;
/// Time beyond the invocations' own limit for their answers to leave.
const SHUTDOWN_MARGIN: Duration = Duration::from_secs(10);

pub struct Host {
    listener: Listener,
    token: Digest,
    ring: Ring,
    pub(super) timeout: Duration,
}

/// What the routes share.
struct Hosted {
    handler: Handler,
    token: Digest,
    ring: Ring,
    timeout: Duration,
    work: Work,
    capacity: Arc<Semaphore>,
    bodies: Bodies,
    transport: Arc<Transport>,
}

impl Host {
    pub async fn from_env(listen: SocketAddr) -> Result<Self, Error> {
        Self::bind(listen, &mut Variables::of_process()).await
    }

    pub async fn bind(listen: SocketAddr, variables: &mut Variables) -> Result<Self, Error> {
        let token = variables.get("AGENT_INVOKE_TOKEN").unwrap_or_default();
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let advice =
                "set it to the token that callers must send, in printable ASCII (openssl rand -hex 32)";
            return Err(Error::about("AGENT_INVOKE_TOKEN", advice));
        }
        Ok(Self {
            token: Digest::of(token),
            ring: Ring::new(settings::number(variables, "AGENT_INVOCATION_LOG_SIZE", 200, 100_000)?),
            timeout: settings::timeout(variables, "AGENT_INVOKE_TIMEOUT", Duration::from_secs(300))?,
            listener: Listener::bind(listen).map_err(Error::new)?,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Says where it listens, and serves until SIGTERM or Ctrl-C. A second signal cuts open invocations off.
    pub async fn serve(self, handler: Handler) -> Result<(), Error> {
        let listen = || Signals::listen().map_err(Error::new);
        let (mut first, mut second) = (listen()?, listen()?);
        println!("the agent is listening on http://{}", self.address());
        let twice = async {
            second.next().await;
            second.next().await;
        };
        tokio::select! {
            () = self.serve_until(handler, first.next()) => {}
            () = twice => {}
        }
        Ok(())
    }

    /// Once `stop` resolves, the open invocations finish and this returns.
    pub async fn serve_until(self, handler: Handler, stop: impl Future<Output = ()>) {
        let Self { listener, token, ring, timeout } = self;
        let (work, capacity) = (Work::default(), Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
        let transport = Transport::new(work.clone(), capacity.clone());
        let bodies = Bodies::up_to(MAX_REQUEST_BYTES);
        let hosted =
            Hosted { handler, token, ring, timeout, work: work.clone(), capacity, bodies, transport };
        let ((), connections) = listener.serve_until(routes::router(hosted.into()), stop).await;
        work.begin_closing();
        let drained = async {
            connections.shutdown().await;
            work.finish_requests().await;
        };
        let _ = tokio::time::timeout(timeout + SHUTDOWN_MARGIN, drained).await;
    }
}
