//! Accepts connections, and lets them finish when told to stop.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    http::{HeaderValue, header},
    response::{IntoResponseParts, ResponseParts},
};
use futures_util::TryFutureExt;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

/// How long a connection may sit idle or take over its headers. It outlasts the idle time of common clients
/// and load balancers, so that they close first and never send a call into a closing connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BACKLOG: u32 = 8192;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

/// Marks a response whose connection a shutdown cuts, since it may never end or never be read.
#[derive(Clone, Copy)]
pub struct Expendable;

impl IntoResponseParts for Expendable {
    type Error = Infallible;

    fn into_response_parts(self, mut response: ResponseParts) -> Result<ResponseParts, Infallible> {
        response.extensions_mut().insert(self);
        // No call may follow on a connection that can be cut.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        Ok(response)
    }
}

impl Listener {
    pub fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        allow_many_connections();
        let bind = || -> std::io::Result<Self> {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Accepted connections inherit this.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, socket: socket.listen(BACKLOG)? })
        };
        bind().with_context(|| format!("cannot listen on {address}; choose another address with --listen"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns what `stop` gave, and the connections that are still open.
    pub async fn serve_until<T>(
        mut self,
        router: Router,
        stop: impl Future<Output = T>,
    ) -> (T, GracefulShutdown) {
        let connections = GracefulShutdown::new();
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
        let mut stop = pin!(stop);
        let stopping = CancellationToken::new();
        let _on_return = stopping.drop_guard_ref();
        loop {
            tokio::select! {
                (stream, _) = axum::serve::Listener::accept(&mut self.socket) => {
                    let service = TowerToHyperService::new(router.clone());
                    let (expendable, stopping) = (Arc::new(Notify::new()), stopping.clone());
                    let mark = expendable.clone();
                    let service = service_fn(move |request| {
                        let mark = mark.clone();
                        service.call(request).inspect_ok(move |response| {
                            if response.extensions().get::<Expendable>().is_some() {
                                mark.notify_one();
                            }
                        })
                    });
                    let served = connections.watch(http.serve_connection(TokioIo::new(stream), service));
                    tokio::spawn(async move {
                        tokio::select! {
                            _ = served => {}
                            () = async { expendable.notified().await; stopping.cancelled().await } => {}
                        }
                    });
                }
                stopped = &mut stop => return (stopped, connections),
            }
        }
    }
}

/// An open call holds two sockets, and the usual soft limit is 1,024 or less.
fn allow_many_connections() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
}
