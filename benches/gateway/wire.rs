//! The least HTTP/1.1 that the load and the upstream need, so that they leave the cores to what is measured.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncReadExt, net::TcpStream};

pub struct Message<'a> {
    pub first_line: &'a [u8],
    pub body: &'a [u8],
}

impl Message<'_> {
    pub fn is_ok(&self) -> bool {
        self.first_line.starts_with(b"HTTP/1.1 200 ")
    }
}

/// `head` is the first line and any headers, each with its line end. `body` is the pieces of a JSON text.
pub fn encode(buffer: &mut Vec<u8>, head: &str, body: &[&str]) -> Result<()> {
    let length: usize = body.iter().map(|piece| piece.len()).sum();
    buffer.clear();
    write!(buffer, "{head}content-type: application/json\r\ncontent-length: {length}\r\n\r\n")?;
    body.iter().for_each(|piece| buffer.extend_from_slice(piece.as_bytes()));
    Ok(())
}

/// The next message, or none if the connection has closed. Messages are not pipelined.
pub async fn read<'a>(stream: &mut TcpStream, buffer: &'a mut Vec<u8>) -> Result<Option<Message<'a>>> {
    buffer.clear();
    buffer.reserve(4096);
    let layout = loop {
        if stream.read_buf(buffer).await? == 0 {
            return Ok(None);
        }
        if let Some(layout) = Layout::of(buffer)? {
            break layout;
        }
    };
    buffer.reserve(layout.end.saturating_sub(buffer.len()));
    while buffer.len() < layout.end {
        ensure!(stream.read_buf(buffer).await? > 0, "the connection closed within a message");
    }
    ensure!(buffer.len() == layout.end, "a message is longer than its Content-Length");
    Ok(Some(Message { first_line: &buffer[..layout.headers], body: &buffer[layout.body..] }))
}

/// The offsets of a message's parts.
struct Layout {
    headers: usize,
    body: usize,
    end: usize,
}

impl Layout {
    /// None until the whole head is there.
    fn of(bytes: &[u8]) -> Result<Option<Self>> {
        let Some(start) = bytes.iter().position(|byte| *byte == b'\n').map(|end| end + 1) else {
            return Ok(None);
        };
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let httparse::Status::Complete((size, headers)) =
            httparse::parse_headers(&bytes[start..], &mut headers)?
        else {
            return Ok(None);
        };
        let header = |name| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        ensure!(header("transfer-encoding").is_none(), "the benchmark cannot read a chunked message");
        let length = match header("content-length") {
            Some(length) => str::from_utf8(length.value)?.parse().context("a bad Content-Length")?,
            None => 0,
        };
        Ok(Some(Self { headers: start, body: start + size, end: start + size + length }))
    }
}
