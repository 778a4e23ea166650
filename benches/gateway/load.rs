//! Connections that call an echoing tool, and check each reply.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::wire;

/// How long the last calls of a run may take.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Load {
    pub tool: &'static str,
    /// The arguments before `body`, each with its comma.
    pub other_arguments: &'static str,
    /// The size of `body`, which goes to the upstream and comes back.
    pub bytes: usize,
    pub connections: usize,
    /// Calls a second, whatever the replies do. Without it, each connection calls again as soon as it can.
    pub rate: Option<u32>,
}

impl Load {
    pub const fn echo(bytes: usize, connections: usize) -> Self {
        Self { tool: "echo", other_arguments: "", bytes, connections, rate: None }
    }
}

/// How to call a tool at one target.
pub struct Route {
    pub address: SocketAddr,
    pub head: String,
    /// The text of `params` around the tool's name and its arguments.
    frame: [&'static str; 3],
}

impl Route {
    /// Each of `headers` has its line end.
    pub fn at(address: SocketAddr, path: &str, headers: &str, frame: [&'static str; 3]) -> Arc<Self> {
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2025-11-25\r\n{headers}"
        );
        Arc::new(Self { address, head, frame })
    }

    /// The pieces of one call's JSON.
    pub fn call<'a>(&self, load: Load, id: &'a str, body: &'a str) -> [&'a str; 13] {
        let [before, between, after] = self.frame;
        let (open, method) = (r#"{"jsonrpc":"2.0","id":"#, r#","method":"tools/call","params":"#);
        let Load { tool, other_arguments, .. } = load;
        [
            open,
            id,
            method,
            before,
            tool,
            between,
            "{",
            other_arguments,
            r#""body":""#,
            body,
            r#""}"#,
            after,
            "}",
        ]
    }
}

pub struct Run {
    pub elapsed: Duration,
    /// One for each call, in microseconds.
    pub latencies: Vec<f64>,
}

pub async fn run(route: &Arc<Route>, load: Load, duration: Duration) -> Result<Run> {
    let mut streams = Vec::new();
    for number in 1..=load.connections {
        streams.push(TcpStream::connect(route.address).await?);
        // A burst would overflow a short queue of connections to accept, and some would be left half open.
        if number % 32 == 0 {
            sleep(Duration::from_millis(25)).await;
        }
    }
    let start = Instant::now();
    let gap = load.rate.map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate);
    let callers: JoinSet<_> = (0..)
        .zip(streams)
        .map(|(place, stream)| {
            keep_calling(stream, route.clone(), load, start + gap * place, start + duration)
        })
        .collect();
    let finished = timeout(duration + PATIENCE, callers.join_all()).await.context("a call had no reply")?;
    let elapsed = start.elapsed();
    Ok(Run { elapsed, latencies: finished.into_iter().collect::<Result<Vec<_>>>()?.concat() })
}

async fn keep_calling(
    mut stream: TcpStream,
    route: Arc<Route>,
    load: Load,
    mut due: Instant,
    end: Instant,
) -> Result<Vec<f64>> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    stream.set_nodelay(true)?;
    let period = load.rate.map(|rate| Duration::from_secs(load.connections as u64) / rate);
    let mut text: String = std::iter::repeat_with(fastrand::alphabetic).take(load.bytes).collect();
    let (mut incoming, mut outgoing, mut latencies) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let digits = id.to_string();
        // No two calls carry the same text, so a stale or misdirected result is caught.
        text.replace_range(..digits.len(), &digits);
        wire::encode(&mut outgoing, &route.head, &route.call(load, &digits, &text))?;

        let mut sent = Instant::now();
        if let Some(period) = period {
            // A call that a slow reply has held up is timed from when it was due.
            sent = if due > sent || latencies.is_empty() {
                sleep_until(due).await;
                Instant::now()
            } else {
                due
            };
            due += period;
        }
        stream.write_all(&outgoing).await?;
        let reply = wire::read(&mut stream, &mut incoming).await?.context("the connection was closed")?;
        let answered = Instant::now();

        let is_right = reply.is_ok()
            && serde_json::from_slice(reply.body).is_ok_and(|got: Response| got.echoes(id, &text));
        ensure!(is_right, "a wrong reply: {:.600}", String::from_utf8_lossy(&incoming));
        latencies.push((answered - sent).as_secs_f64() * 1e6);
        if answered.max(due) >= end {
            return Ok(latencies);
        }
    }
}

#[derive(Deserialize)]
pub struct Response<'a> {
    id: u64,
    #[serde(borrow)]
    result: ToolResult<'a>,
}

#[derive(Deserialize)]
struct ToolResult<'a> {
    #[serde(borrow)]
    content: [Block<'a>; 1],
    #[serde(default, rename = "isError")]
    is_error: bool,
}

#[derive(Deserialize)]
struct Block<'a> {
    text: &'a str,
}

impl Response<'_> {
    pub fn echoes(&self, id: u64, text: &str) -> bool {
        self.id == id && !self.result.is_error && self.result.content[0].text == text
    }
}
