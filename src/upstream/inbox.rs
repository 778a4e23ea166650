//! Passes a server's notifications to whoever waits for them, whichever stream they came on.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};

use super::Progress;

#[derive(Default)]
pub struct Inbox {
    pub tool_changes: watch::Sender<()>,
    progress: Mutex<HashMap<u64, mpsc::Sender<Progress>>>,
}

impl Inbox {
    pub fn deliver(&self, method: &str, params: Option<&RawValue>) {
        match method {
            "notifications/tools/list_changed" => self.tools_changed(),
            "notifications/progress" => {
                if let Some((call, progress)) = params.and_then(Progress::parse)
                    && let Some(reader) = self.progress.lock().get(&call)
                {
                    // A reader that has fallen behind misses a step, and the call goes on.
                    let _ = reader.try_send(progress);
                }
            }
            _ => {}
        }
    }

    pub fn tools_changed(&self) {
        self.tool_changes.send_replace(());
    }

    /// Sends a call's progress to `reader` until the result is dropped.
    pub fn follow(&self, call: u64, reader: mpsc::Sender<Progress>) -> Following<'_> {
        self.progress.lock().insert(call, reader);
        Following { inbox: self, call }
    }
}

pub struct Following<'a> {
    inbox: &'a Inbox,
    call: u64,
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.inbox.progress.lock().remove(&self.call);
    }
}
