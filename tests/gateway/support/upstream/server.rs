//! The fixture's socket: it can be stopped, and started again on the same port.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{State, protocol};

pub struct Server {
    /// Bound but never listening, so that no other test is given the port while the server is stopped.
    reservation: TcpSocket,
    running: Mutex<Option<DropGuard>>,
    /// The accept loop, and one task for each connection.
    tasks: TaskTracker,
    accepted: Arc<AtomicUsize>,
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Server {
    pub fn start(state: Arc<State>) -> Self {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into());
        let server = Self {
            reservation,
            running: Mutex::new(None),
            tasks: TaskTracker::new(),
            accepted: Arc::default(),
        };
        server.tasks.close();
        server.listen(state);
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }

    pub fn listen(&self, state: Arc<State>) {
        let listener = bind(self.address()).listen(4096).unwrap();
        let (stop, tasks, accepted) =
            (CancellationToken::new(), self.tasks.clone(), Arc::clone(&self.accepted));
        *self.running.lock() = Some(stop.clone().drop_guard());
        self.tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                let (state, connection) = (Arc::clone(&state), accepted.fetch_add(1, Relaxed));
                let idle_timeout = state.settings.lock().idle_timeout;
                let service =
                    service_fn(move |request| protocol::serve(Arc::clone(&state), connection, request));
                let serving = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(idle_timeout)
                    .serve_connection(TokioIo::new(socket), service);
                tasks.spawn(stop.clone().run_until_cancelled_owned(serving));
            }
        }));
    }

    pub async fn stop(&self) {
        self.running.lock().take();
        self.tasks.wait().await;
    }

    pub fn open_connections(&self) -> usize {
        self.tasks.len().saturating_sub(1)
    }
}
