//! The ways to an upstream: TLS, and the proxy that the environment names.

use std::{net::SocketAddr, path::Path, sync::Arc};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_rustls::TlsAcceptor;

use crate::support::{
    gateway::TestGateway,
    upstream::{FixtureUpstream, Tool},
};

/// Reserved, so that only the proxy can lead anywhere with it.
const NAME: &str = "upstream.test";

fn address_of(upstream: &FixtureUpstream) -> SocketAddr {
    upstream.url().trim_start_matches("http://").trim_end_matches("/mcp").parse().unwrap()
}

async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// Serves TLS in front of `plain`, with a certificate for `localhost` and [`NAME`] that it leaves in `folder`.
async fn tls_before(plain: SocketAddr, folder: &Path) -> SocketAddr {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:{NAME}"
    );
    let made = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().await.unwrap();
    assert!(made.status.success(), "{made:?}");
    let certificate = CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            if let Ok(mut secure) = accepting.await {
                drop(copy_bidirectional(&mut secure, &mut TcpStream::connect(plain).await.unwrap()).await);
            }
        }
    })
    .await
}

async fn add(gateway: &TestGateway, name: &str, url: String) -> Value {
    let server = json!({"name": name, "url": url, "projects": "all", "allow": "all"});
    gateway.admin().post("/servers", server).await.ok()
}

async fn assert_echoes(gateway: &TestGateway, server: &str) {
    let (agent, action) = (gateway.agent().await, format!("{server}.echo"));
    agent.select(&action).await;
    assert_eq!(agent.execute(&action, json!({"text": "x".repeat(300_000)})).await.verdict(), "ok");
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_host() {
    let (folder, upstream) =
        (tempfile::tempdir().unwrap(), FixtureUpstream::start([Tool::new("echo")]).await);
    let port = tls_before(address_of(&upstream), folder.path()).await.port();
    let mut gateway = TestGateway::start().await;
    let untrusted = add(&gateway, "untrusted", format!("https://localhost:{port}/mcp")).await;
    assert!(untrusted["error"].to_string().contains("certificate"), "{untrusted}");
    assert!(upstream.requests().is_empty());

    gateway.variables.push(("SSL_CERT_FILE".into(), folder.path().join("cert.pem").display().to_string()));
    gateway.restart().await;
    let misnamed = add(&gateway, "misnamed", format!("https://127.0.0.1:{port}/mcp")).await;
    assert!(misnamed["error"].to_string().contains("certificate"), "{misnamed}");
    add(&gateway, "trusted", format!("https://localhost:{port}/mcp")).await;
    assert_echoes(&gateway, "trusted").await;
}

#[tokio::test]
async fn a_proxy_tunnels_tls_and_forwards_the_rest() {
    let (folder, upstream) =
        (tempfile::tempdir().unwrap(), FixtureUpstream::start([Tool::new("echo")]).await);
    let plain = address_of(&upstream);
    let (secure, heads) = (tls_before(plain, folder.path()).await, Arc::new(Mutex::new(Vec::new())));
    let seen = heads.clone();
    let proxy = listen(move |stream| {
        let seen = seen.clone();
        async move {
            let (mut client, mut head) = (BufReader::new(stream), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap_or(0) > 0 {}
            seen.lock().push(head.to_lowercase());
            let is_tunnel = head.starts_with("CONNECT ");
            let mut server = TcpStream::connect(if is_tunnel { secure } else { plain }).await.unwrap();
            match is_tunnel {
                true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap(),
                false => server.write_all(head.as_bytes()).await.unwrap(),
            }
            drop(copy_bidirectional(&mut client, &mut server).await);
        }
    })
    .await;
    let mut gateway = TestGateway::prepare(&[]);
    gateway
        .variables
        .extend(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name.into(), format!("http://a:b@{proxy}"))));
    gateway.variables.push(("SSL_CERT_FILE".into(), folder.path().join("cert.pem").display().to_string()));
    gateway.launch().await;

    for (scheme, line) in
        [("https", "connect upstream.test:443 "), ("http", "post http://upstream.test/mcp ")]
    {
        add(&gateway, scheme, format!("{scheme}://{NAME}/mcp")).await;
        assert_echoes(&gateway, scheme).await;
        let is_ours =
            |head: &String| head.starts_with(line) && head.contains("proxy-authorization: basic ytpi");
        assert!(heads.lock().iter().any(is_ours), "{:?}", heads.lock());
    }
    let tunnelled = &upstream.calls()[0].headers;
    assert_eq!((tunnelled["host"].to_str().unwrap(), tunnelled.get("proxy-authorization")), (NAME, None));
}
