//! Messages between nodes have a NATS connection to themselves, so that a bad one breaks no append.

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{gateway::TestGateway, nats::SharedNats, scene::Scene, wait::until};

/// The server's ids of the connections that listen on a subject with this beginning.
async fn listening(nats: &SharedNats, prefix: &str) -> Vec<u64> {
    let url = format!("http://127.0.0.1:{}/connz?subs=1", nats.port("monitoring").unwrap());
    let client = toolgate::upstream::http_client().no_proxy().build().unwrap();
    let report: Value = client.get(url).send().await.unwrap().json().await.unwrap();
    let connections = report["connections"].as_array().unwrap().iter().filter(|connection| {
        let mut subjects = connection["subscriptions_list"].as_array().into_iter().flatten();
        subjects.any(|subject| subject.as_str().unwrap().starts_with(prefix))
    });
    connections.map(|connection| connection["cid"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn a_malformed_message_to_a_node_spares_the_connections_to_the_log() {
    let mut nats = SharedNats::configured(
        "http: \"127.0.0.1:-1\"\nauthorization { user: gateway, password: $GATEWAY_PASSWORD }",
    );
    nats.launch().await;
    let [node] = TestGateway::fleet(&nats.url(), &[]).await;
    let scene = Scene::around(node).await;
    // Whatever asks something of JetStream has an inbox for the answer.
    let (to_the_log, to_nodes) =
        (listening(&nats, "_INBOX.").await, listening(&nats, "toolgate.fleet.").await);
    assert_eq!((to_the_log.len(), to_nodes.len()), (2, 1));

    let login = json!({"user": "gateway", "pass": SharedNats::PASSWORD, "headers": true});
    let header = "NATS/1.0\r\nno colon\r\n\r\n";
    let script =
        format!("CONNECT {login}\r\nHPUB toolgate.fleet.applied.all {0} {0}\r\n{header}\r\n", header.len());
    let mut socket = TcpStream::connect(("127.0.0.1", nats.port("nats").unwrap())).await.unwrap();
    socket.write_all(script.as_bytes()).await.unwrap();
    until("the node to listen on a new connection", async || {
        listening(&nats, "toolgate.fleet.").await.iter().any(|id| !to_nodes.contains(id))
    })
    .await;

    assert_eq!(listening(&nats, "_INBOX.").await, to_the_log);
    assert_eq!(scene.echo().await, "ok");
}
