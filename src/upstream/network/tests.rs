//! The HTTP client against servers that write exactly these bytes.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::TryStreamExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::*;

/// Also gives the count of connections so far.
async fn serving<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> (Destination, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    let accepted = Arc::new(AtomicUsize::new(0));
    let count = accepted.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            count.fetch_add(1, SeqCst);
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve(stream));
        }
    });
    (Network::new(Duration::from_secs(5)).unwrap().destination(url).unwrap(), accepted)
}

/// Answers each request with `reply`, in pieces of this size. It hangs up where the reply ends in `!`.
async fn replying(reply: String, piece: usize) -> (Destination, Arc<AtomicUsize>) {
    serving(move |mut stream| {
        let reply = reply.clone();
        async move {
            while read_head(&mut stream).await {
                for piece in reply.trim_end_matches('!').as_bytes().chunks(piece) {
                    drop(stream.write_all(piece).await);
                    tokio::task::yield_now().await;
                }
                if reply.ends_with('!') {
                    return;
                }
            }
        }
    })
    .await
}

async fn read_head(stream: &mut TcpStream) -> bool {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let Ok(byte) = stream.read_u8().await else { return false };
        head.push(byte);
    }
    true
}

async fn post(destination: &Destination, bytes: usize) -> Result<String, String> {
    let exchange = async {
        let reply =
            destination.send(destination.prepare(&Method::POST, [], vec![b' '; bytes].into())).await?;
        let (status, chunks) = (reply.status().as_u16(), reply.into_body().try_collect::<Vec<_>>().await?);
        Ok::<_, Fault>(format!("{status} {}", String::from_utf8(chunks.concat()).unwrap()))
    };
    timeout(Duration::from_secs(30), exchange).await.unwrap().map_err(|fault| fault.to_string())
}

#[tokio::test]
async fn every_framing_is_read_and_only_a_clean_connection_is_used_again() {
    for (reply, expected, connections) in [
        ("1.1 200 OK|content-length: 2||ab", "200 ab", 1),
        ("1.1 200 OK|transfer-encoding: chunked||1;x=y|a|1|b|0|trailer: c||", "200 ab", 1),
        ("1.1 100 Continue||HTTP/1.1 103 Hints|link: a||HTTP/1.1 200 OK|content-length: 2||ab", "200 ab", 1),
        ("1.1 202 Accepted|content-length: 0||", "202 ", 1),
        ("1.1 204 No Content||", "204 ", 1),
        ("1.1 307 Moved|location: /a|content-length: 2||ab", "307 ab", 1),
        ("1.1 200 OK|connection: close|content-length: 2||ab", "200 ab", 2),
        ("1.0 200 OK|content-length: 2||ab", "200 ab", 2),
        ("1.1 200 OK||ab!", "200 ab", 2),
    ] {
        for piece in [1, 7, 1000] {
            let (destination, accepted) =
                replying(format!("HTTP/{}", reply.replace('|', "\r\n")), piece).await;
            for _ in 0..2 {
                assert_eq!(post(&destination, 0).await.as_deref(), Ok(expected), "{reply}");
            }
            assert_eq!(accepted.load(SeqCst), connections, "{reply}");
        }
    }
}

#[tokio::test]
async fn what_follows_a_reply_is_never_taken_for_the_next() {
    let reply = |text| format!("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n{text}");
    let (destination, _) = replying(reply("a") + &reply("b"), 1000).await;
    for _ in 0..2 {
        assert_eq!(post(&destination, 0).await.unwrap(), "200 a");
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_short_or_malformed_is_a_fault() {
    let (lost, endless) =
        (Fault::ConnectionLost.to_string(), format!("HTTP/1.1 200 OK|a: {}", "b".repeat(1 << 20)));
    for (reply, cause) in [
        ("HTTP/1.1 200 OK|content-le!", &*lost),
        ("HTTP/1.1 200 OK|content-length: 3||ab!", &lost),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||2|ab|!", &lost),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||x|ab|", "not HTTP"),
        ("HTTP/1.1 200 OK|content-length: 1|content-length: 2||ab", "not HTTP"),
        ("SSH-2.0|", "not HTTP"),
        (&endless, "too long"),
    ] {
        let (destination, _) = replying(reply.replace('|', "\r\n"), 1 << 16).await;
        let fault = post(&destination, 0).await.unwrap_err();
        assert!(fault.contains(cause), "{reply:.80}: {fault}");
    }
}

#[tokio::test]
async fn a_reply_may_come_before_a_large_request_has_left() {
    const LARGE: usize = 32 << 20;
    let (refusing, accepted) = serving(async |mut stream| {
        read_head(&mut stream).await;
        stream.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        std::future::pending().await
    })
    .await;
    for _ in 0..2 {
        assert_eq!(post(&refusing, LARGE).await.unwrap(), "413 ");
    }
    assert_eq!(accepted.load(SeqCst), 2);

    let (eager, _) = serving(async |mut stream| {
        read_head(&mut stream).await;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n").await.unwrap();
        stream.read_exact(&mut vec![0; LARGE]).await.unwrap();
        stream.write_all(b"all").await.unwrap();
    })
    .await;
    assert_eq!(post(&eager, LARGE).await.unwrap(), "200 all");
}
