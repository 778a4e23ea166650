//! A closed loop of calls: each connection sends its next call once it has checked the last reply.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet, time::timeout};

use crate::{
    cases::Case,
    wire::{self, Message},
};

/// How long the last calls of a run may take.
const PATIENCE: Duration = Duration::from_secs(30);

/// How to call the echo tool at one target.
pub struct Route {
    address: SocketAddr,
    head: String,
    /// The text of `params` before and after the tool's arguments.
    around_arguments: [&'static str; 2],
}

impl Route {
    /// Each of `headers` has its line end.
    pub fn new(address: SocketAddr, headers: &str, around_arguments: [&'static str; 2]) -> Arc<Self> {
        let head = format!(
            "POST /mcp HTTP/1.1\r\nhost: {address}\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2025-11-25\r\n{headers}"
        );
        Arc::new(Self { address, head, around_arguments })
    }
}

pub struct Run {
    pub elapsed: Duration,
    /// One for each call, in microseconds.
    pub latencies: Vec<f64>,
}

pub async fn run(route: &Arc<Route>, case: &Case, duration: Duration) -> Result<Run> {
    let streams = try_join_all((0..case.connections).map(|_| TcpStream::connect(route.address))).await?;
    let start = Instant::now();
    let callers: JoinSet<_> = streams
        .into_iter()
        .map(|stream| keep_calling(stream, route.clone(), case.message_bytes, start + duration))
        .collect();
    let finished = timeout(duration + PATIENCE, callers.join_all()).await.context("a call had no reply")?;
    let elapsed = start.elapsed();
    Ok(Run { elapsed, latencies: finished.into_iter().collect::<Result<Vec<_>>>()?.concat() })
}

async fn keep_calling(
    mut stream: TcpStream,
    route: Arc<Route>,
    size: usize,
    end: Instant,
) -> Result<Vec<f64>> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    stream.set_nodelay(true)?;
    let [before, after] = route.around_arguments;
    let mut text: String = std::iter::repeat_with(fastrand::alphabetic).take(size).collect();
    let (mut incoming, mut outgoing, mut latencies) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let digits = id.to_string();
        // No two calls carry the same text, so a stale or misdirected result is caught.
        text.replace_range(..digits.len(), &digits);
        let (open, method) = (r#"{"jsonrpc":"2.0","id":"#, r#","method":"tools/call","params":"#);
        let body = [open, &digits, method, before, r#"{"message":""#, &text, r#""}"#, after, "}"];
        wire::encode(&mut outgoing, &route.head, &body)?;

        let sent = Instant::now();
        stream.write_all(&outgoing).await?;
        let reply = wire::read(&mut stream, &mut incoming).await?.context("the connection was closed")?;
        let answered = Instant::now();

        ensure!(is_echo(&reply, id, &text), "a wrong reply: {:.600}", String::from_utf8_lossy(&incoming));
        latencies.push((answered - sent).as_secs_f64() * 1e6);
        if answered >= end {
            return Ok(latencies);
        }
    }
}

fn is_echo(reply: &Message, id: u64, text: &str) -> bool {
    #[derive(Deserialize)]
    struct Response<'a> {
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
    reply.first_line.starts_with(b"HTTP/1.1 200 ")
        && serde_json::from_slice(reply.body).is_ok_and(|Response { id: answered, result }| {
            answered == id && !result.is_error && result.content[0].text == text
        })
}
