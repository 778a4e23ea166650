//! Each way of proving oneself to a shared NATS, and of checking that it is the right one.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{gateway::TestGateway, nats::SharedNats};

/// The server, and its address without credentials.
async fn nats_with(configuration: &str) -> (SharedNats, String) {
    let mut nats = SharedNats::configured(configuration);
    nats.launch().await;
    let address = format!("127.0.0.1:{}", nats.port("nats").unwrap());
    (nats, address)
}

async fn assert_serves(url: &str, flags: &[&str]) -> TestGateway {
    let [mut gateway] = TestGateway::fleet(url, flags).await;
    gateway.admin().post("/projects", json!({"name": "ops"})).await.ok();
    gateway.stop().await;
    gateway
}

async fn assert_refused(url: &str, flags: &[&str], words: &str) {
    let arguments = [&["serve", "--listen", "127.0.0.1:0", "--nats-url", url], flags].concat();
    let output = TestGateway::prepare(&[]).run(&arguments).await;
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && said.lines().last().unwrap().contains(words), "{said}");
}

fn file(folder: &TempDir, name: &str, text: &str) -> String {
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

#[tokio::test]
async fn a_token_in_the_url() {
    let (_nats, address) = nats_with("authorization { token: \"right/token\" }").await;
    assert_refused(&format!("nats://wrong@{address}"), &[], "authorization").await;
    let url = format!("nats://right%2Ftoken@{address}");
    assert_refused(&url, &["--nats-replicas", "3"], "3 replicas need a NATS cluster").await;
    assert!(!assert_serves(&url, &[]).await.log().contains("right/token"));
}

#[tokio::test]
async fn an_nkey() {
    let (folder, user) = (TempDir::new().unwrap(), KeyPair::new_user());
    let (_nats, address) =
        nats_with(&format!("authorization {{ users: [{{nkey: {}}}] }}", user.public_key())).await;
    let (url, seed) = (format!("nats://{address}"), user.seed().unwrap());
    let other = file(&folder, "other", &KeyPair::new_user().seed().unwrap());
    assert_refused(&url, &["--nats-nkey", &other], "authorization").await;
    assert_refused(&url, &["--nats-nkey", &format!("{other}-missing")], "cannot read").await;
    let gateway = assert_serves(&url, &["--nats-nkey", &file(&folder, "seed", &format!("{seed}\n"))]).await;
    assert!(!gateway.log().contains(&seed));
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = json!(2);
    let claims = json!({"jti": "test", "iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn a_creds_file() {
    let (folder, operator, user) = (TempDir::new().unwrap(), KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let unlimited =
        |names: &str| names.split(' ').map(|name| (name.to_owned(), json!(-1))).collect::<Value>();
    let limits = unlimited("subs data payload conn mem_storage disk_storage streams consumer");
    let (_nats, address) = nats_with(&format!(
        "operator: \"{}\"\nsystem_account: {system}\nresolver: MEMORY\nresolver_preload: {{\n{system}: \"{}\"\n{}: \"{}\"\n}}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        system = system.public_key(),
    ))
    .await;
    let creds = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1})),
        user.seed().unwrap()
    );
    let url = format!("nats://{address}");

    assert_refused(&url, &[], "authorization").await;
    assert_refused(&url, &["--nats-creds", &file(&folder, "empty", "")], "does not hold a NATS user's").await;
    assert_serves(&url, &["--nats-creds", &file(&folder, "user.creds", &creds)]).await;
}

/// Writes NAME.pem and NAME.key: an authority's, or with an `issuer` those of a party on loopback.
async fn certify(folder: &Path, name: &str, issuer: Option<&str>) -> [String; 2] {
    let mut words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} -out {name}.pem -keyout {name}.key"
    );
    words.extend(issuer.map(|issuer| {
        format!(" -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1")
    }));
    let output = Command::new("openssl").args(words.split(' ')).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    ["pem", "key"].map(|ending| format!("{}/{name}.{ending}", folder.display()))
}

#[tokio::test]
async fn tls_with_a_private_authority_and_a_client_certificate() {
    let folder = TempDir::new().unwrap();
    let [ca, _] = certify(folder.path(), "ca", None).await;
    let [other_ca, _] = certify(folder.path(), "other", None).await;
    let [server, server_key] = certify(folder.path(), "server", Some("ca")).await;
    let [client, client_key] = certify(folder.path(), "client", Some("ca")).await;
    let tls = format!(
        "tls {{ cert_file: {server:?}, key_file: {server_key:?}, ca_file: {ca:?}, verify: true, timeout: 20 }}"
    );
    let ((_nats, address), plain) = (nats_with(&tls).await, SharedNats::start().await);
    let url = format!("tls://{address}");
    let trusting = |ca| ["--nats-ca", ca, "--nats-cert", &client, "--nats-key", &client_key];

    assert_refused(&url, &trusting(&other_ca), "certificate").await;
    assert_refused(&url, &["--nats-ca", &ca], "cannot connect to NATS").await;
    assert_refused(&plain.url(), &trusting(&ca), "cannot connect to NATS").await;
    assert_serves(&url, &trusting(&ca)).await;
}
