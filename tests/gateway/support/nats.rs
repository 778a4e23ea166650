//! NATS as an outsider sees it: a client that shares no code with the gateway's, and the server's process.

use std::{env, fs, process::Stdio, time::Duration};

use async_nats::{
    ConnectOptions, HeaderMap,
    jetstream::{self, message::StreamMessage, stream::Info},
};
use futures_util::{StreamExt, TryStreamExt};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use toolgate_events::{Event, Payload, Recorded, Stream};
use url::Url;

use super::{gateway::TestGateway, wait::until};

pub struct Streams(pub jetstream::Context);

impl Streams {
    pub async fn connect(url: &str) -> Self {
        let url = Url::parse(url).unwrap();
        let options =
            ConnectOptions::with_user_and_password(url.username().into(), url.password().unwrap().into());
        Self(jetstream::new(options.connect(url.as_str()).await.unwrap()))
    }

    pub async fn info(&self, stream: Stream) -> Info {
        self.0.get_stream(stream.name()).await.unwrap().cached_info().clone()
    }

    /// Grows with every write to the vault, even one that is erased again.
    pub async fn vault_position(&self) -> u64 {
        self.0.get_stream("TOOLGATE_VAULT").await.unwrap().cached_info().state.last_sequence
    }

    pub async fn vault_subjects(&self) -> Vec<String> {
        let vault = self.0.get_stream("TOOLGATE_VAULT").await.unwrap();
        let subjects = vault.info_with_subjects(">").await.unwrap();
        subjects.map(|subject| subject.unwrap().0).collect().await
    }

    pub async fn messages(&self, stream: Stream) -> Vec<StreamMessage> {
        self.stored(stream.name()).await
    }

    /// Of any stream, by its name.
    pub async fn stored(&self, name: &str) -> Vec<StreamMessage> {
        let stream = self.0.get_stream(name).await.unwrap();
        let mut messages = Vec::new();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            messages.push(stream.get_raw_message(sequence).await.unwrap());
        }
        messages
    }

    /// What is left in a stream whose messages can be erased.
    pub async fn entries(&self, name: &str) -> Vec<StreamMessage> {
        let stream = self.0.get_stream(name).await.unwrap();
        let mut messages = Vec::new();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            messages.extend(stream.get_raw_message(sequence).await.ok());
        }
        messages
    }

    /// Every message must decode, and lie on its event's subject.
    pub async fn events<P: Payload>(&self) -> Vec<Recorded<P>> {
        let decode = |message: StreamMessage| {
            let event = Event::<P>::decode(&message.payload).unwrap();
            assert_eq!(event.subject(), message.subject.as_str());
            Recorded { sequence: message.sequence, event }
        };
        self.messages(P::STREAM).await.into_iter().map(decode).collect()
    }

    /// For a long stream on a cluster, where any request can fail.
    pub async fn try_events<P: Payload>(&self) -> Option<Vec<P>> {
        let stream = self.0.get_stream(P::STREAM.name()).await.ok()?;
        let reads = (1..=stream.cached_info().state.last_sequence).map(|at| stream.get_raw_message(at));
        let messages: Vec<_> = futures_util::stream::iter(reads).buffered(64).try_collect().await.ok()?;
        Some(messages.iter().map(|message| Event::<P>::decode(&message.payload).unwrap().data).collect())
    }

    pub async fn delete(&self, name: &str, sequence: u64) {
        assert!(self.0.get_stream(name).await.unwrap().delete_message(sequence).await.unwrap());
    }

    /// Has the server expire all that a stream holds.
    pub async fn expire(&self, name: &str) {
        let mut config = self.0.get_stream(name).await.unwrap().cached_info().config.clone();
        let moment = Duration::from_millis(100);
        (config.max_age, config.duplicate_window) = (moment, moment);
        self.0.update_stream(config).await.unwrap();
        let is_empty = async || self.0.get_stream(name).await.unwrap().cached_info().state.messages == 0;
        until("the messages to expire", is_empty).await;
    }

    /// Replaces a stream with one that holds these messages, and lets any of them be deleted.
    pub async fn rewrite(&self, name: &str, messages: &[StreamMessage]) {
        let mut config = self.0.get_stream(name).await.unwrap().cached_info().config.clone();
        config.deny_delete = false;
        self.0.delete_stream(name).await.unwrap();
        self.0.create_stream(config).await.unwrap();
        for message in messages {
            self.publish(&message.subject, stolen(&message.headers), message.payload.to_vec()).await;
        }
    }

    /// Returns once the message is stored.
    pub async fn publish(&self, subject: &str, headers: HeaderMap, payload: Vec<u8>) {
        self.0
            .publish_with_headers(subject.to_owned(), headers, payload.into())
            .await
            .unwrap()
            .await
            .unwrap();
    }
}

/// The gateway's own headers, less those by which NATS would refuse a second message.
pub fn stolen(headers: &HeaderMap) -> HeaderMap {
    let mut stolen = HeaderMap::new();
    for (name, values) in headers.iter().filter(|(name, _)| !name.to_string().starts_with("Nats-")) {
        stolen.insert(name.clone(), values[0].clone());
    }
    assert!(!stolen.is_empty());
    stolen
}

impl TestGateway {
    /// The streams of the private server.
    pub async fn streams(&self) -> Streams {
        Streams::connect(&fs::read_to_string(self.data_dir().join("nats/url")).unwrap()).await
    }

    pub fn private_nats(&self) -> NatsProcess {
        NatsProcess(fs::read_to_string(self.data_dir().join("nats/server.pid")).unwrap().parse().unwrap())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NatsProcess(i32);

impl NatsProcess {
    pub fn signal(self, signal: Signal) {
        kill_process(Pid::from_raw(self.0).unwrap(), signal).unwrap();
    }

    /// A process that has ended and waits to be reaped does not count.
    pub async fn is_running(self) -> bool {
        let state =
            Command::new("ps").args(["-o", "stat=", "-p", &self.0.to_string()]).output().await.unwrap();
        state.stdout.trim_ascii().first().is_some_and(|&state| state != b'Z')
    }
}

/// A nats-server on loopback that no gateway owns.
pub struct SharedNats {
    process: Option<Child>,
    port: Option<u16>,
    folder: TempDir,
}

impl SharedNats {
    pub const PASSWORD: &str = "shared-nats-password";

    pub async fn start() -> Self {
        let mut nats = Self { process: None, port: None, folder: TempDir::new().unwrap() };
        nats.launch().await;
        nats
    }

    /// Its users are those of a configuration file, all with the same password.
    pub async fn with_accounts(file: &str) -> Self {
        let mut nats = Self::configured(&fs::read_to_string(file).unwrap());
        nats.launch().await;
        nats
    }

    /// Not started yet.
    pub fn configured(configuration: &str) -> Self {
        let nats = Self { process: None, port: None, folder: TempDir::new().unwrap() };
        fs::write(nats.folder.path().join("accounts.conf"), configuration).unwrap();
        nats
    }

    /// A later launch keeps the port and the streams.
    pub async fn launch(&mut self) {
        let has_accounts = self.folder.path().join("accounts.conf").exists();
        let users: &[_] = if has_accounts {
            &["-c", "accounts.conf"]
        } else {
            &["--user", "gateway", "--pass", Self::PASSWORD]
        };
        let process = Command::new("nats-server")
            .envs(["GATEWAY_PASSWORD", "ANALYTICS_PASSWORD"].map(|name| (name, Self::PASSWORD)))
            .env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()))
            .args(["-js", "-sd", ".", "--ports_file_dir", ".", "-l", "server.log"])
            .args(users)
            .args(["-a", "127.0.0.1", "-p", &self.port.map_or(-1, i32::from).to_string()])
            .current_dir(self.folder.path())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        self.process = Some(process);
        until("nats-server to listen", async || self.port("nats").is_some()).await;
        self.port = self.port("nats");
    }

    /// Where it listens for clients (`nats`), for other servers (`cluster`) or for `monitoring`.
    pub fn port(&self, kind: &str) -> Option<u16> {
        let file = self.folder.path().join(format!("nats-server_{}.ports", self.process.as_ref()?.id()?));
        let ports: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        Url::parse(ports[kind][0].as_str()?).ok()?.port()
    }

    pub fn signal(&self, signal: Signal) {
        NatsProcess(self.process.as_ref().and_then(Child::id).unwrap().cast_signed()).signal(signal);
    }

    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port.unwrap())
    }

    pub fn url_at(port: u16) -> String {
        format!("nats://gateway:{}@127.0.0.1:{port}", Self::PASSWORD)
    }
}
