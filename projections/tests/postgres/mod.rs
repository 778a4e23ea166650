//! A real PostgreSQL on loopback, for the tests of both crates and for the benchmark.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// The server ends, with no checkpoint, when its input closes. So it cannot outlive a test that is killed.
const TETHERED: &str = "postgres -D data -h 127.0.0.1 -k '' -p $0 >>log 2>&1 & read _; kill -QUIT $!; wait";

pub struct Postgres {
    shell: Option<Child>,
    port: u16,
    is_root: bool,
    folder: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "postgres-test-password";

    pub fn start() -> Self {
        let folder = TempDir::new().expect("a folder");
        let is_root = folder.path().metadata().expect("the folder's owner").uid() == 0;
        if is_root {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).expect("a new owner");
        }
        fs::write(folder.path().join("password"), Self::PASSWORD).expect("a file");
        let port =
            TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port").port();
        let mut postgres = Self { shell: None, port, is_root, folder };
        let made = (postgres.command("initdb"))
            .args([
                "--no-sync",
                "--no-locale",
                "-EUTF8",
                "-Utoolgate",
                "-Apassword",
                "--pwfile=password",
                "data",
            ])
            .output()
            .expect("PostgreSQL's initdb, which scripts/test installs");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        postgres.launch();
        postgres
    }

    /// A later launch keeps the port and the data.
    pub fn launch(&mut self) {
        let (port, deadline) = (self.port.to_string(), Instant::now() + Duration::from_secs(60));
        let shell = self.command("sh").args(["-c", TETHERED, &port]).stdin(Stdio::piped()).spawn();
        self.shell = Some(shell.expect("a shell"));
        let mut ready = self.command("pg_isready");
        ready.args(["-q", "-h", "127.0.0.1", "-p", &port]);
        while !ready.status().expect("pg_isready").success() {
            assert!(Instant::now() < deadline, "{:?}", fs::read_to_string(self.folder.path().join("log")));
            sleep(Duration::from_millis(50));
        }
    }

    pub fn crash(&mut self) {
        // Waiting closes its input first.
        drop(self.shell.take().map(|mut shell| shell.wait()));
    }

    pub fn url(&self) -> String {
        format!("postgres://toolgate:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    fn command(&self, program: &str) -> Command {
        // Debian keeps the server's programs off the PATH.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let mut folders = Vec::<PathBuf>::from_iter(versions.map(|version| version.path().join("bin")));
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", env::join_paths(folders).expect("a PATH")).env("LC_ALL", "C");
        command.current_dir(self.folder.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
