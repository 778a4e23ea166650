//! The private nats-server: a child on loopback that is restarted if it dies and never outlives the gateway.

use std::{
    env,
    fs::{self, File},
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

use super::RETRY;
use crate::log::{LogError, cipher::random, error::Fault, folder};
use crate::tether::Tether;

/// Where packages put the program. Debian's place is not on an ordinary user's PATH.
const PLACES: [&str; 4] = ["/usr/sbin", "/usr/local/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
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
    /// The first start takes any free port, and restarts keep it.
    port: Option<u16>,
}

struct Process {
    child: Child,
    /// Dropping this stops the server.
    tether: Option<Tether>,
}

impl PrivateServer {
    pub async fn start(data_dir: &Path) -> anyhow::Result<Self> {
        let folder = std::path::absolute(data_dir.join("nats"))?;
        let password = Digest(random()).to_string();
        let mut launch = Launch { program: find_program()?, folder, password, port: None };
        folder::create(&launch.folder.join("store"))?;
        folder::write_private(&launch.folder.join("server.log"), "")?;
        let process = launch.run().await?;
        folder::write_private(&launch.folder.join("url"), &launch.url())?;
        Ok(Self { launch, process })
    }

    pub fn url(&self) -> SecretString {
        self.launch.url().into()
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
            let status = self.process.child.wait().await;
            tracing::warn!(status = status.ok().map(tracing::field::display), "restarting nats-server");
            self.process.tether = None;
            let deadline = Instant::now() + RESTART_LIMIT;
            self.process = loop {
                match self.launch.run().await {
                    Ok(process) => break process,
                    Err(error) if Instant::now() > deadline => return error,
                    Err(_) => sleep(RETRY).await,
                }
            };
        }
    }
}

impl Launch {
    fn url(&self) -> String {
        format!("nats://toolgate:{}@127.0.0.1:{}", self.password, self.port.unwrap_or_default())
    }

    /// Starts the server and waits until it listens, which it does once it has recovered its streams.
    async fn run(&mut self) -> anyhow::Result<Process> {
        let lock = self.lock_store().await?;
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
            .stdin(Stdio::null())
            // The server writes nothing here. Holding the file open, it holds the lock for as long as it lives.
            .stdout(lock)
            .stderr(File::options().create(true).append(true).open(&log)?);
        let (mut child, tether) = Tether::spawn(&mut command, None).context("cannot start nats-server")?;
        let pid = child.id().context("nats-server has no process id")?;
        folder::write_private(&self.folder.join("server.pid"), &pid.to_string())?;
        loop {
            if let Some(port) = announced_port(&ports) {
                self.port = Some(port);
                return Ok(Process { child, tether: Some(tether) });
            }
            if let Some(status) = child.try_wait()? {
                bail!("nats-server ended as it started ({status}); see {}", log.display());
            }
            sleep(POLL).await;
        }
    }

    /// Waits out a server that a killed gateway left shutting down.
    async fn lock_store(&self) -> anyhow::Result<File> {
        let deadline = Instant::now() + STOP_LIMIT;
        while Instant::now() < deadline {
            match folder::try_lock(&self.folder.join("store.lock"))? {
                Some(lock) => return Ok(lock),
                None => sleep(POLL).await,
            }
        }
        bail!("an earlier nats-server still uses {}; its process id is in server.pid", self.folder.display())
    }

    /// The default storage limit is a share of the space free at start, which a large log would exceed.
    fn config(&self) -> String {
        let (port, password) = (self.port.map_or(-1, i32::from), &self.password);
        format!(
            "host: 127.0.0.1\nport: {port}\nports_file_dir: ports\n\
             authorization {{ user: toolgate, password: \"{password}\" }}\n\
             jetstream {{ store_dir: store, max_file_store: {} }}\n",
            1_u64 << 50
        )
    }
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
