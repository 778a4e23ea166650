//! A link on loopback that a test can cut.

use std::sync::{Arc, OnceLock};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Open,
    /// Connections are closed, and so are new ones.
    Cut,
    /// Nothing passes and nothing is closed. What was sent meanwhile arrives when the link opens again.
    Stalled,
    /// The same, only for the connections on which a NATS consumer was created: a gateway can write, but not read.
    ReadsStalled,
}

pub struct Proxy {
    pub port: u16,
    target: watch::Sender<u16>,
    flow: watch::Sender<Flow>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    /// It leads nowhere until it is given a target.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let ((target, targets), (flow, flows)) = (watch::channel(0), watch::channel(Flow::Open));
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, *targets.borrow(), flows.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, target, flow, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// A port of a server that the test has started, or zero while that is down.
    pub fn lead_to(&self, port: u16) {
        self.target.send_replace(port);
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn carry(client: TcpStream, port: u16, mut flow: watch::Receiver<Flow>) -> Option<()> {
    if port == 0 || *flow.borrow() == Flow::Cut {
        return None;
    }
    let server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let is_reader = Arc::new(OnceLock::new());
    let there = pass(from_client, to_server, flow.clone(), is_reader.clone());
    let back = pass(from_server, to_client, flow.clone(), is_reader);
    tokio::select! {
        ended = there => ended,
        ended = back => ended,
        _ = flow.wait_for(|flow| *flow == Flow::Cut) => None,
    }
}

async fn pass(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut flow: watch::Receiver<Flow>,
    is_reader: Arc<OnceLock<()>>,
) -> Option<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let count = from.read(&mut buffer).await.ok()?;
        let head = String::from_utf8_lossy(&buffer[..count.min(256)]);
        if head.contains("PUB $JS.API.CONSUMER.") {
            is_reader.get_or_init(|| ());
        }
        let passes =
            |flow: &Flow| *flow == Flow::Open || (*flow == Flow::ReadsStalled && is_reader.get().is_none());
        drop(flow.wait_for(passes).await.ok()?);
        if count == 0 {
            return None;
        }
        to.write_all(&buffer[..count]).await.ok()?;
    }
}
