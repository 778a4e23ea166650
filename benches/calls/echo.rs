//! The upstream: a stateless MCP server whose one tool, `echo`, answers with its `message`.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpSocket, TcpStream},
    runtime,
};

use crate::wire::{self, Message};

const WELCOME: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},
    "serverInfo":{"name":"echo","version":"0"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"echo","description":"Answers with the message","inputSchema":
    {"type":"object","properties":{"message":{"type":"string"}},"required":["message"],
    "additionalProperties":false}}]}"#;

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
    message: &'a RawValue,
}

/// Serves on a thread of its own until the benchmark ends.
pub fn start() -> Result<SocketAddr> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?.into_std()?;
    let address = listener.local_addr()?;
    let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
    std::thread::spawn(move || runtime.block_on(accept(listener)).expect("the echo upstream failed"));
    Ok(address)
}

async fn accept(listener: std::net::TcpListener) -> Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        // A connection that fails is closed, which fails its caller's check of the reply.
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

async fn serve(mut stream: TcpStream) -> Result<()> {
    let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
    while let Some(request) = wire::read(&mut stream, &mut incoming).await? {
        answer(&request, &mut outgoing)?;
        stream.write_all(&outgoing).await?;
    }
    Ok(())
}

fn answer(request: &Message, reply: &mut Vec<u8>) -> Result<()> {
    if !request.first_line.starts_with(b"POST ") {
        return wire::encode(reply, "HTTP/1.1 405 Method Not Allowed\r\n", &[]);
    }
    let Request { id: Some(id), method, params } = serde_json::from_slice(request.body)? else {
        return wire::encode(reply, "HTTP/1.1 202 Accepted\r\n", &[]);
    };
    let [before, value, after] = match method {
        "tools/call" => {
            let arguments = params.and_then(|params| params.arguments).context("a call has no arguments")?;
            [r#"{"content":[{"type":"text","text":"#, arguments.message.get(), "}]}"]
        }
        "initialize" => ["", WELCOME, ""],
        "tools/list" => ["", TOOLS, ""],
        _ => ["", "{}", ""],
    };
    let body = [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":"#, before, value, after, "}"];
    wire::encode(reply, "HTTP/1.1 200 OK\r\n", &body)
}
