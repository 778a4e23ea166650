//! Accepts connections, and lets them finish when told to stop.

use std::{convert::Infallible, net::SocketAddr, pin::pin};

use anyhow::Context;
use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, header},
    response::{IntoResponse, IntoResponseParts, Response, ResponseParts},
};
use futures_util::TryFutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tower::{Service, ServiceExt};

use super::{Problem, body::discard, connections::Connections, turn::Turn};

pub const MAX_CONNECTIONS: usize = 50_000;
const MAX_HEADER_BYTES: usize = 32 << 10;
const BACKLOG: u32 = 8192;
/// Kept for the log, the database and the rest of what is no call.
const SPARE_FILES: usize = 128;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    /// How many connections the limit on open files allows.
    room: usize,
    max_connections: usize,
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
        let (room, max_connections) = (room_for_connections(), MAX_CONNECTIONS);
        let bind = || -> std::io::Result<Self> {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Accepted connections inherit this.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, socket: socket.listen(BACKLOG)?, room, max_connections })
        };
        bind().with_context(|| format!("cannot listen on {address}; choose another address with --listen"))
    }

    pub fn with_max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns what `stop` gave, and the connections that are still open.
    pub async fn serve_until<T>(
        mut self,
        service: impl Service<Request, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
        stop: impl Future<Output = T>,
    ) -> (T, Connections) {
        let mut connections = Connections::new(self.max_connections.min(self.room));
        let mut http = http1::Builder::new();
        http.header_read_timeout(None).max_header_size(MAX_HEADER_BYTES);
        let mut stop = pin!(stop);
        loop {
            let place = connections.place();
            let next = async { (place.await, axum::serve::Listener::accept(&mut self.socket).await.0) };
            tokio::select! {
                (place, stream) = next => {
                    let turn = Turn::new(place.is_at_door);
                    let stream = TokioIo::new(turn.watching(stream));
                    if turn.is_at_door {
                        connections.serve(place, turn, http.serve_connection(stream, service_fn(turn_away)));
                        continue;
                    }
                    let (watched, service) = (turn.clone(), service.clone());
                    let service = service_fn(move |request: Request<Incoming>| {
                        let answering = turn.answering();
                        let request = request.map(|body| Body::new(turn.receiving(body)));
                        service.clone().oneshot(request).map_ok(|response| answering.with(response))
                    });
                    connections.serve(place, watched, http.serve_connection(stream, service));
                }
                () = connections.patrol() => {}
                stopped = &mut stop => return (stopped, connections),
            }
        }
    }
}

async fn turn_away(request: Request<Incoming>) -> Result<Response, Infallible> {
    discard(request.into_body()).await;
    let full = Problem::unavailable(
        "overloaded",
        "every connection that the gateway may have is busy; nothing was sent",
    );
    Ok((Expendable, full).into_response())
}

/// An open call holds two sockets, and the usual soft limit on files is 1,024 or less, so it is raised.
fn room_for_connections() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
    let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
    (files.unwrap_or(usize::MAX).saturating_sub(SPARE_FILES) / 2).max(1)
}
