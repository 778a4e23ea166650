//! Requests to a worker, and their answers. Each message is a line: `KIND ID JSON`.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use crate::agent::Error;

pub type Answer = Result<Box<RawValue>, Fault>;

pub enum Fault {
    Raised(Raised),
    Ended(Error),
}

/// A Python exception.
#[derive(Deserialize)]
pub struct Raised {
    /// Its type and text. The text may quote the request, so it is never logged.
    pub message: String,
    /// Its type, and its text only if that is the runtime's own.
    pub summary: String,
    pub frames: String,
}

pub struct Channel {
    lines: mpsc::UnboundedSender<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    ended: Option<Error>,
}

impl Channel {
    pub fn new(lines: mpsc::UnboundedSender<String>) -> Self {
        Self { lines, state: Mutex::default() }
    }

    pub fn send(&self, kind: &str, id: u64, json: &RawValue) {
        // In JSON, a bare line break can only be white space between tokens.
        let _ = self.lines.send(format!("{kind} {id} {}\n", json.get().replace('\n', " ")));
    }

    pub async fn ask(&self, method: &str, json: &RawValue) -> Answer {
        let (sender, answer) = oneshot::channel();
        let id = {
            let state = &mut *self.state.lock();
            state.ended.clone().map_or(Ok(()), |cause| Err(Fault::Ended(cause)))?;
            state.last_id += 1;
            state.waiting.insert(state.last_id, sender);
            state.last_id
        };
        self.send(method, id, json);
        answer.await.expect("a sender leaves the map only to answer")
    }

    pub fn deliver(&self, id: u64, answer: Answer) {
        if let Some(waiting) = self.state.lock().waiting.remove(&id) {
            let _ = waiting.send(answer);
        }
    }

    pub fn end(&self, cause: Error) {
        let mut state = self.state.lock();
        state.waiting.drain().for_each(|(_, waiting)| drop(waiting.send(Err(Fault::Ended(cause.clone())))));
        state.ended = Some(cause);
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().ended.is_none()
    }
}

pub fn parse(line: &str) -> Option<(&str, u64, Box<RawValue>)> {
    let (kind, rest) = line.split_once(' ')?;
    let (id, json) = rest.split_once(' ')?;
    Some((kind, id.parse().ok()?, serde_json::from_str(json).ok()?))
}
