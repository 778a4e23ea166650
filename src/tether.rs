//! Ties a child, and whatever it forks, to the life of the gateway.

use std::{io, process::Stdio, time::Duration};

use tokio::process::{Child, Command};

/// Leads the process group, and ends it when its input closes, which the kernel sees to however the gateway ends.
const WATCHER: &str = r#"trap '' TERM
read -r _
kill -s CONT 0
kill -s TERM 0
[ -z "$1" ] || { sleep "$1"; kill -s KILL 0; }"#;

/// Dropping it ends the child's process group.
pub struct Tether {
    _watcher: Child,
}

impl Tether {
    /// The group is out of reach of the terminal's Ctrl-C, so that the gateway can finish its calls first.
    /// What outlasts SIGTERM is killed after `grace`, if there is one.
    pub fn spawn(command: &mut Command, grace: Option<Duration>) -> io::Result<(Child, Self)> {
        let watcher = Command::new("/bin/sh")
            .args(["-c", WATCHER, "toolgate-tether"])
            .args(grace.map(|grace| grace.as_secs().to_string()))
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let group = watcher.id().expect("it has not been waited for").cast_signed();
        Ok((command.process_group(group).spawn()?, Self { _watcher: watcher }))
    }
}
