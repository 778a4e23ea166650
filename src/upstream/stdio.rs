//! The stdio transport: a child process that reads and writes one message a line.

use std::{env, ffi::OsString, io::ErrorKind, path::Path, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Program, error::Fault, message::FRAMING_BYTES};
use crate::tether::Tether;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long the end of the output and the end of the process wait for each other.
const LAST_WORDS: Duration = Duration::from_millis(500);
const NOT_RUNNING: Fault = Fault::Unreachable("the command is not running");

type Line = (Vec<u8>, oneshot::Sender<Result<(), Fault>>);

pub struct Input(mpsc::Sender<Line>);

/// Dropping it ends the process, and those that it forked.
pub struct Output {
    child: Child,
    /// Dropped once the process has exited.
    tether: Option<Tether>,
    stdout: BufReader<ChildStdout>,
    limit: usize,
}

pub fn start(program: &Program, limit: usize) -> Result<(Input, Output), Fault> {
    let mut command = Command::new(&program.command);
    command.args(&program.args).env_clear().env("PATH", search_path(program)).envs(&program.env);
    // What a server writes to standard error can hold arguments and credentials.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    if let Some(cwd) = &program.cwd {
        command.current_dir(cwd);
    }
    let (mut child, tether) = Tether::spawn(&mut command, Some(GRACE)).map_err(|error| {
        Fault::Unreachable(match error.kind() {
            ErrorKind::NotFound => "the command or its cwd was not found on the gateway's machine",
            ErrorKind::PermissionDenied => "the gateway's user may not run the command",
            _ => "the command could not be started",
        })
    })?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (sender, lines) = mpsc::channel(64);
    tokio::spawn(write(stdin, lines));
    Ok((Input(sender), Output { child, tether: Some(tether), stdout: BufReader::new(stdout), limit }))
}

/// The gateway's own PATH, after the command's folder: a launcher such as npx looks for node beside itself.
fn search_path(program: &Program) -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let beside = Path::new(&program.command).parent().filter(|folder| folder.is_absolute());
    env::join_paths(beside.map(Into::into).into_iter().chain(env::split_paths(&inherited)))
        .unwrap_or(inherited)
}

/// A task of its own, so that a caller who gives up never leaves half a line behind.
async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Line>) {
    while let Some((line, written)) = lines.recv().await {
        if !written.is_closed() {
            let _ = written.send(match stdin.write(&line).await {
                Ok(begun) => stdin.write_all(&line[begun..]).await.map_err(|_| Fault::ConnectionLost),
                Err(_) => Err(NOT_RUNNING),
            });
        }
    }
}

impl Input {
    pub async fn send(&self, message: String) -> Result<(), Fault> {
        let mut line = message.into_bytes();
        // In JSON, a bare line break can only be white space between tokens.
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        let (written, outcome) = oneshot::channel();
        self.0.send((line, written)).await.map_err(|_| NOT_RUNNING)?;
        outcome.await.unwrap_or(Err(Fault::ConnectionLost))
    }
}

impl Output {
    /// The next line, or why there will be none.
    pub async fn next(&mut self) -> Result<Vec<u8>, Fault> {
        let (mut line, allowed) = (Vec::new(), self.limit.saturating_add(FRAMING_BYTES));
        {
            let mut bounded = (&mut self.stdout).take(allowed as u64);
            // A fork may keep the pipe open after the server itself has gone.
            let exited = async {
                drop(self.child.wait().await);
                self.tether = None;
                tokio::time::sleep(LAST_WORDS).await;
            };
            tokio::select! {
                biased;
                _ = bounded.read_until(b'\n', &mut line) => {}
                () = exited => {}
            }
        }
        if line.ends_with(b"\n") {
            return Ok(line);
        }
        if line.len() == allowed {
            return Err(Fault::TooLarge(self.limit));
        }
        let status = timeout(LAST_WORDS, self.child.wait()).await.ok().and_then(Result::ok);
        Err(status.map_or(Fault::ConnectionLost, Fault::Exited))
    }
}
