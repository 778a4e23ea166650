//! The upstream: a stateless MCP server whose tools answer with their argument `body`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpSocket, TcpStream},
    runtime,
    sync::Barrier,
};

use crate::wire::{self, Message};

const WELCOME: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},
    "serverInfo":{"name":"echo","version":"0"}}"#;

pub struct Echo {
    listing: String,
    /// No call is answered until this many are open.
    together: Option<Barrier>,
}

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    body: &'a RawValue,
}

/// Serves `echo` and any `further` tool, on a thread of its own, until the benchmark ends.
pub fn start(further: Option<&Value>, together: Option<usize>) -> Result<SocketAddr> {
    let schema = json!({"type": "object", "properties": {"body": {"type": "string"}}, "required": ["body"],
        "additionalProperties": false});
    let echo = json!({"name": "echo", "description": "Answers with the body", "inputSchema": schema});
    let listing = json!({"tools": Vec::from_iter([&echo].into_iter().chain(further))}).to_string();
    let echo = Arc::new(Echo { listing, together: together.map(Barrier::new) });
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(16_384)?.into_std()?;
    let address = listener.local_addr()?;
    let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
    std::thread::spawn(move || runtime.block_on(accept(listener, echo)).expect("the echo upstream failed"));
    Ok(address)
}

async fn accept(listener: std::net::TcpListener, echo: Arc<Echo>) -> Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        // A connection that fails is closed, which fails its caller's check of the reply.
        tokio::spawn(serve(listener.accept().await?.0, echo.clone()));
    }
}

async fn serve(mut stream: TcpStream, echo: Arc<Echo>) -> Result<()> {
    let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
    while let Some(request) = wire::read(&mut stream, &mut incoming).await? {
        answer(&request, &echo, &mut outgoing).await?;
        stream.write_all(&outgoing).await?;
    }
    Ok(())
}

async fn answer(request: &Message<'_>, echo: &Echo, reply: &mut Vec<u8>) -> Result<()> {
    if !request.first_line.starts_with(b"POST ") {
        return wire::encode(reply, "HTTP/1.1 405 Method Not Allowed\r\n", &[]);
    }
    let Request { id: Some(id), method, params } = serde_json::from_slice(request.body)? else {
        return wire::encode(reply, "HTTP/1.1 202 Accepted\r\n", &[]);
    };
    let [before, value, after] = match method {
        "tools/call" => {
            let arguments = params.and_then(|params| params.arguments).context("a call has no arguments")?;
            if let Some(others) = &echo.together {
                others.wait().await;
            }
            [r#"{"content":[{"type":"text","text":"#, arguments.body.get(), "}]}"]
        }
        "initialize" => ["", WELCOME, ""],
        "tools/list" => ["", &echo.listing, ""],
        _ => ["", "{}", ""],
    };
    let body = [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":"#, before, value, after, "}"];
    wire::encode(reply, "HTTP/1.1 200 OK\r\n", &body)
}
