//! The private nats-server: a child that is restarted if it dies and never outlives the gateway.

use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail};
use rustix::fs::{Access, access};
use secrecy::SecretString;
use serde::Deserialize;
use tokio::{
    process::{Child, Command},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use toolgate_events::Digest;
use url::Url;

use super::{RETRY, watchdog};
use crate::log::{LogError, cipher::random, error::Fault, folder};
use crate::tether::Tether;

/// Where packages put the program. Debian's place is not on an ordinary user's PATH.
const PLACES: [&str; 4] = ["/usr/sbin", "/usr/local/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
/// The first account of `accounts.conf`, without its exports.
const ONE_ACCOUNT: &str =
    "accounts { TOOLGATE { jetstream: enabled, users: [{user: toolgate, password: $GATEWAY_PASSWORD}] } }\n";
const ANALYTICS_URL: &str = "analytics-url";
const STOP_LIMIT: Duration = Duration::from_secs(15);
const RESTART_LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(5);

pub struct PrivateServer {
    launch: Launch,
    process: Process,
}

struct Launch {
    program: PathBuf,
    folder: PathBuf,
    password: String,
    /// Where the port is zero, the first start takes any free one, and restarts keep it.
    address: SocketAddr,
    /// Present if the operator has opened the server to analytics.
    analytics_password: Option<String>,
}

struct Process {
    child: Child,
    /// Dropping this stops the server.
    tether: Option<Tether>,
}

impl PrivateServer {
    /// It listens on loopback, unless `analytics` names an address.
    pub async fn start(data_dir: &Path, analytics: Option<SocketAddr>) -> anyhow::Result<Self> {
        let server = Self::launch(data_dir, analytics).await?;
        if analytics.is_none() {
            // Nothing would expire the mirrors that an earlier run left.
            drop(fs::remove_dir_all(server.store().join("jetstream/MIRRORS")));
        }
        Ok(server)
    }

    /// Like `start`, but leaves the mirrors for the gateway's next run.
    pub async fn launch(data_dir: &Path, analytics: Option<SocketAddr>) -> anyhow::Result<Self> {
        let folder = std::path::absolute(data_dir.join("nats"))?;
        let password = Digest(random()).to_string();
        folder::create(&folder.join("store"))?;
        // A server that starts on a full disk can come up without its streams.
        watchdog::check_room(&folder)?;
        let address = analytics.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        if let Some(address) = analytics {
            let taken =
                || format!("cannot listen on {address}; choose another address with --analytics-listen");
            // A server that a killed gateway left may still hold the port.
            drop(lock_store(&folder).await?);
            TcpListener::bind(address).with_context(taken)?;
        }
        let analytics_password = analytics.map(|_| analytics_password(&folder));
        let mut launch = Launch { program: find_program()?, folder, password, address, analytics_password };
        folder::write_private(&launch.folder.join("server.log"), "")?;
        let process = launch.run().await?;
        folder::write_private(&launch.folder.join("url"), &launch.url("toolgate", &launch.password))?;
        if let Some(password) = &launch.analytics_password {
            folder::write_private(&launch.folder.join(ANALYTICS_URL), &launch.url("analytics", password))?;
        }
        Ok(Self { launch, process })
    }

    pub fn url(&self) -> SecretString {
        self.launch.url("toolgate", &self.launch.password).into()
    }

    pub fn mirrors_url(&self) -> Option<SecretString> {
        self.launch
            .analytics_password
            .as_ref()
            .map(|_| self.launch.url("mirrors", &self.launch.password).into())
    }

    pub fn store(&self) -> PathBuf {
        self.launch.folder.join("store")
    }

    /// Keeps the server running until `stop`, and returns once it has ended.
    pub async fn supervise(mut self, stop: CancellationToken, fault: Fault) {
        if let Some(error) = stop.run_until_cancelled(self.keep_running()).await {
            fault.raise(LogError::Fatal(format!("{error:#}")));
        }
        self.process.tether = None;
        if timeout(STOP_LIMIT, self.process.child.wait()).await.is_err() {
            tracing::warn!("nats-server did not stop in time, and is killed");
            drop(self.process.child.kill().await);
        }
        for name in ["server.pid", "url"] {
            drop(fs::remove_file(self.launch.folder.join(name)));
        }
    }

    async fn keep_running(&mut self) -> anyhow::Error {
        loop {
            let (folder, password) = (self.launch.folder.clone(), &self.launch.password);
            let url = self.launch.url("toolgate", password);
            tokio::select! {
                _ = self.process.child.wait() => {}
                full = watchdog::until_full(&folder) => tracing::error!("{full}; calls are refused until then"),
                () = watchdog::until_hung(&url, password) => tracing::error!("nats-server does not answer"),
            }
            // Killed, it writes nothing more to a full disk.
            drop(self.process.child.start_kill());
            let status = self.process.child.wait().await;
            self.process.tether = None;
            watchdog::until_room(&folder).await;
            tracing::warn!(status = status.ok().map(tracing::field::display), "restarting nats-server");
            let mut deadline = Instant::now() + RESTART_LIMIT;
            self.process = loop {
                match self.launch.run().await {
                    Ok(process) => break process,
                    Err(_) if watchdog::check_room(&folder).is_err() => {
                        watchdog::until_room(&folder).await;
                        deadline = Instant::now() + RESTART_LIMIT;
                    }
                    Err(error) if Instant::now() > deadline => return error,
                    Err(_) => sleep(RETRY).await,
                }
            };
        }
    }
}

impl Launch {
    fn url(&self, user: &str, password: &str) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("nats://{user}:{password}@{address}")
    }

    /// Starts the server and waits until it listens, which it does once it has recovered its streams.
    async fn run(&mut self) -> anyhow::Result<Process> {
        let lock = lock_store(&self.folder).await?;
        let (ports, log) = (self.folder.join("ports"), self.folder.join("server.log"));
        drop(fs::remove_dir_all(&ports));
        folder::create(&ports)?;
        folder::write_private(&self.folder.join("server.conf"), &self.config())?;
        let mut command = Command::new(&self.program);
        command
            .arg("--config")
            .arg(self.folder.join("server.conf"))
            .current_dir(&self.folder)
            .env_clear()
            // A stream is written by one goroutine at a time, and idle threads would spin on the gateway's cores.
            .env("GOMAXPROCS", std::thread::available_parallelism()?.get().div_ceil(2).to_string())
            .stdin(Stdio::null())
            // The server writes nothing here. Holding the file open, it holds the lock for as long as it lives.
            .stdout(lock)
            .stderr(File::options().create(true).append(true).open(&log)?);
        let (mut child, tether) = Tether::spawn(&mut command, None).context("cannot start nats-server")?;
        let pid = child.id().context("nats-server has no process id")?;
        folder::write_private(&self.folder.join("server.pid"), &pid.to_string())?;
        loop {
            if let Some(port) = announced_port(&ports) {
                self.address.set_port(port);
                return Ok(Process { child, tether: Some(tether) });
            }
            if let Some(status) = child.try_wait()? {
                bail!("nats-server ended as it started ({status}); see {}", log.display());
            }
            sleep(POLL).await;
        }
    }

    /// The default storage limit is a share of the space free at start, which a large log would exceed.
    fn config(&self) -> String {
        let (host, password) = (self.address.ip(), &self.password);
        let port = if self.address.port() == 0 { -1 } else { i32::from(self.address.port()) };
        let accounts = match &self.analytics_password {
            Some(analytics) => {
                format!("ANALYTICS_PASSWORD: \"{analytics}\"\n{}", include_str!("accounts.conf"))
            }
            None => ONE_ACCOUNT.into(),
        };
        format!(
            "host: \"{host}\"\nport: {port}\nports_file_dir: ports\n\
             jetstream {{ store_dir: store, max_file_store: {} }}\n\
             GATEWAY_PASSWORD: \"{password}\"\n{accounts}",
            1_u64 << 50
        )
    }
}

/// Waits out a server that a killed gateway left shutting down.
async fn lock_store(folder: &Path) -> anyhow::Result<File> {
    let deadline = Instant::now() + STOP_LIMIT;
    while Instant::now() < deadline {
        match folder::try_lock(&folder.join("store.lock"))? {
            Some(lock) => return Ok(lock),
            None => sleep(POLL).await,
        }
    }
    bail!("an earlier nats-server still uses {}; its process id is in server.pid", folder.display())
}

/// The password that was handed out before, so that a restart locks no consumer out.
fn analytics_password(folder: &Path) -> String {
    let kept = || {
        let url = Url::parse(&fs::read_to_string(folder.join(ANALYTICS_URL)).ok()?).ok()?;
        url.password()?.parse().ok()
    };
    kept().unwrap_or_else(|| Digest(random())).to_string()
}

fn announced_port(folder: &Path) -> Option<u16> {
    #[derive(Deserialize)]
    struct Ports {
        nats: Vec<Url>,
    }
    let file = fs::read_dir(folder).ok()?.next()?.ok()?.path();
    serde_json::from_slice::<Ports>(&fs::read(file).ok()?).ok()?.nats.first()?.port()
}

fn find_program() -> anyhow::Result<PathBuf> {
    let program = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(PLACES.map(PathBuf::from))
        .map(|folder| folder.join("nats-server"))
        .find(|program| program.is_file() && access(program, Access::EXEC_OK).is_ok())
        .context(
            "nats-server is not installed: run `sudo apt install nats-server` or `brew install nats-server`, \
             or name a running one with --nats-url",
        )?;
    Ok(std::path::absolute(program)?)
}
