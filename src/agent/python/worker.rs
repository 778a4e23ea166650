//! One Python process. Its standard input is a socket to us, which leaves its output free for `print`.

use std::{
    collections::HashMap,
    io,
    os::{fd::OwnedFd, unix::net},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixStream, unix::OwnedReadHalf},
    process::{Child, Command},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::CorrelationId;

use super::{
    bridge,
    channel::{self, Answer, Channel, Fault},
};
use crate::{
    agent::{Agent, Error, executor, in_session, settings::MAX_RESULT_BYTES},
    json,
    tether::Tether,
};

/// Each travels in a variable of its name, so that nothing is written to disk.
const MODULES: [(&str, &str); 3] = [
    ("toolgate_channel", include_str!("toolgate_channel.py")),
    ("toolgate_agent", include_str!("toolgate_agent.py")),
    ("toolgate_worker", include_str!("toolgate_worker.py")),
];
const BOOTSTRAP: &str = include_str!("bootstrap.py");
/// How long the end of the socket and the end of the process wait for each other.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Recipe {
    pub python: PathBuf,
    pub handler: PathBuf,
    pub agent: Agent,
}

/// Dropping it ends the process, those that it forked, and the runs that it began.
pub struct Worker {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    agent: Agent,
    channel: Arc<Channel>,
    /// That of the invocation under way, which the handler's calls on any thread belong to.
    session: Mutex<Option<CorrelationId>>,
}

impl Worker {
    pub fn spawn(recipe: &Recipe) -> Result<Self, Error> {
        let (child, tether, socket) = start(recipe).map_err(|cause| {
            Error::about(format_args!("cannot run {}, which --python names", recipe.python.display()), cause)
        })?;
        let (sender, mut lines) = mpsc::unbounded_channel::<String>();
        let channel = Channel::new(sender).into();
        let shared = Arc::new(Shared { agent: recipe.agent.clone(), channel, session: Mutex::default() });
        let (reading, mut writing) = socket.into_split();
        let write = async move {
            while let Some(line) = lines.recv().await {
                // Reading finds out why the socket closed.
                drop(writing.write_all(line.as_bytes()).await);
            }
        };
        let supervise = shared.clone().supervise(child, reading);
        let work = async move {
            let _tether = tether;
            tokio::select! {
                () = supervise => {}
                () = write => {}
            }
        };
        Ok(Self { shared, _task: AbortOnDropHandle::new(tokio::spawn(work)) })
    }

    pub async fn load(&self, recipe: &Recipe) -> Answer {
        self.shared.channel.ask("load", &json::raw(&recipe.handler.to_string_lossy())).await
    }

    pub async fn ask(&self, method: &str, input: &RawValue) -> Answer {
        *self.shared.session.lock() = executor::session();
        let answer = self.shared.channel.ask(method, input).await;
        *self.shared.session.lock() = None;
        answer
    }

    pub fn is_alive(&self) -> bool {
        self.shared.channel.is_open()
    }
}

fn start(recipe: &Recipe) -> io::Result<(Child, Tether, UnixStream)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut command = Command::new(&recipe.python);
    command.args(["-u", "-c", BOOTSTRAP]).args(MODULES.map(|(name, _)| name)).envs(MODULES);
    command.env_remove("AGENT_INVOKE_TOKEN").stdin(OwnedFd::from(theirs)).kill_on_drop(true);
    let (child, tether) = Tether::spawn(&mut command, Some(Duration::from_secs(1)))?;
    Ok((child, tether, UnixStream::from_std(ours)?))
}

impl Shared {
    async fn supervise(self: Arc<Self>, mut child: Child, socket: OwnedReadHalf) {
        // A fork may keep the socket open after the worker itself has gone.
        let exited = async {
            drop(child.wait().await);
            sleep(LAST_WORDS).await;
        };
        let fault = tokio::select! {
            read = self.read(socket) => read.err(),
            () = exited => None,
        };
        self.channel.end(match (fault, timeout(LAST_WORDS, child.wait()).await) {
            (Some(fault), _) => fault,
            (None, Ok(Ok(status))) => Error::new(format_args!("the Python worker ended ({status})")),
            (None, _) => Error::new("the Python worker closed its connection"),
        });
    }

    async fn read(&self, socket: OwnedReadHalf) -> Result<(), Error> {
        let (mut socket, mut serving) =
            (BufReader::new(socket), HashMap::<u64, AbortOnDropHandle<()>>::new());
        let garbled = || Error::new("the Python worker sent something that is no message");
        loop {
            let mut line = String::new();
            let read = (&mut socket).take(MAX_RESULT_BYTES as u64).read_line(&mut line).await;
            match read {
                Ok(_) if line.ends_with('\n') => {}
                Ok(MAX_RESULT_BYTES) => {
                    return Err(Error::new(format_args!(
                        "it sent more than {MAX_RESULT_BYTES} bytes at once"
                    )));
                }
                _ => return Ok(()),
            }
            match channel::parse(&line).ok_or_else(garbled)? {
                ("result", id, json) => self.channel.deliver(id, Ok(json)),
                ("error", id, json) => {
                    let raised = serde_json::from_str(json.get()).map_err(|_| garbled())?;
                    self.channel.deliver(id, Err(Fault::Raised(raised)));
                }
                ("cancel", id, _) => drop(serving.remove(&id)),
                (method, id, json) => {
                    serving.retain(|_, task| !task.is_finished());
                    let work =
                        bridge::serve(self.agent.clone(), self.channel.clone(), method.into(), id, json);
                    let task = match self.session.lock().clone() {
                        Some(session) => executor::spawn(in_session(session, work)),
                        None => executor::spawn(work),
                    };
                    serving.insert(id, task);
                }
            }
        }
    }
}
