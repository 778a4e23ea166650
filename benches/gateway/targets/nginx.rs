//! nginx as a plain keep-alive proxy: it parses no JSON, checks nothing and logs nothing.

use std::{
    env, fs,
    net::{SocketAddr, TcpStream},
    process::{Child, Command},
    thread::available_parallelism,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{PLAIN_CALL, Server, Target, free_address};
use crate::{load::Route, support::wait::until};

struct Nginx {
    master: Child,
    _folder: TempDir,
}

pub async fn start(upstream: SocketAddr) -> Result<Target> {
    let address = free_address()?;
    let (folder, workers) = (TempDir::new()?, available_parallelism()?.get());
    fs::write(folder.path().join("nginx.conf"), config(address, upstream, workers))?;
    let master = Command::new("nginx")
        // Debian's place for it is not on an ordinary user's PATH.
        .env("PATH", env::var("PATH")? + ":/usr/sbin")
        .args(["-c", "nginx.conf", "-p"])
        .arg(folder.path())
        .spawn()
        .context("cannot start nginx; scripts/bench installs it")?;
    let nginx = Nginx { master, _folder: folder };

    let ready = || nginx.workers().len() == workers && TcpStream::connect(address).is_ok();
    until("nginx's workers", async || ready()).await;
    let route = Route::at(address, "/mcp", "", PLAIN_CALL);
    Ok(Target { name: "nginx", route, processes: nginx.workers(), server: Box::new(nginx) })
}

/// The buffers hold the largest case, so that nothing goes through a temporary file.
fn config(address: SocketAddr, upstream: SocketAddr, workers: usize) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    format!(
        r#"daemon off; pid nginx.pid; error_log stderr warn;
        worker_processes {workers}; worker_rlimit_nofile 4096;
        events {{ worker_connections 4096; }}
        http {{
            access_log off; keepalive_requests 1000000000; {temporary}
            client_body_buffer_size 128k;
            proxy_buffer_size 128k; proxy_buffers 4 128k;
            upstream echo {{ server {upstream}; keepalive 1024; keepalive_requests 1000000000; }}
            server {{
                listen {address} reuseport backlog=4096;
                location / {{ proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; }}
            }}
        }}"#
    )
}

impl Nginx {
    fn workers(&self) -> Vec<u32> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.master.id()));
        children.unwrap_or_default().split_whitespace().flat_map(str::parse).collect()
    }
}

impl Server for Nginx {}

impl Drop for Nginx {
    /// Killing the master would leave its workers running.
    fn drop(&mut self) {
        if kill_process(Pid::from_child(&self.master), Signal::TERM).is_ok() {
            drop(self.master.wait());
        }
    }
}
