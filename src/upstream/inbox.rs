//! Passes a server's notifications and questions to whoever they are meant for, whichever stream they came on.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{CallOptions, Progress, Question, Topic, message, subscriptions::Subscriptions};

#[derive(Default)]
pub struct Inbox {
    pub tool_changes: watch::Sender<()>,
    pub subscriptions: Arc<Subscriptions>,
    /// Callers' open requests. Most have no listener, and so take no lock.
    open: AtomicUsize,
    listeners: Mutex<HashMap<u64, Listener>>,
    /// Until then, the server may still be at work on a request that we gave up.
    in_doubt_until: Mutex<Option<Instant>>,
}

struct Listener {
    progress: Option<mpsc::Sender<Progress>>,
    questions: Option<Askable>,
}

struct Askable {
    channel: mpsc::Sender<Question>,
    declared: Box<RawValue>,
    over: DropGuard,
}

#[derive(Deserialize)]
struct Updated {
    uri: String,
}

/// A question that has reached its caller.
pub struct Asked {
    pub answer: oneshot::Receiver<Result<Box<RawValue>, Box<RawValue>>>,
    pub call_over: CancellationToken,
}

impl Inbox {
    pub fn deliver(&self, method: &str, params: Option<&RawValue>) {
        match method {
            "notifications/tools/list_changed" => self.tools_changed(),
            "notifications/resources/list_changed" => self.subscriptions.announce(&Topic::Resources),
            "notifications/prompts/list_changed" => self.subscriptions.announce(&Topic::Prompts),
            "notifications/resources/updated" => {
                if let Some(Updated { uri }) = params.and_then(message::fields) {
                    self.subscriptions.announce(&Topic::Resource(uri.into()));
                }
            }
            "notifications/progress" => {
                if let Some((call, progress)) = params.and_then(Progress::parse)
                    && let Some(Listener { progress: Some(reader), .. }) = self.listeners.lock().get(&call)
                {
                    // A reader that has fallen behind misses a step, and the call goes on.
                    let _ = reader.try_send(progress);
                }
            }
            _ => {}
        }
    }

    /// Hands a question to the caller of `call` or, if its stream names no call, to the only caller it can be for.
    pub fn ask(&self, call: Option<u64>, params: &RawValue) -> Result<Asked, &'static str> {
        let listeners = self.listeners.lock();
        let listener = match call {
            Some(call) => listeners.get(&call),
            None if self.open.load(SeqCst) > 1 || *self.in_doubt_until.lock() > Some(Instant::now()) => {
                return Err("The gateway cannot tell which of several callers this request is for");
            }
            None => listeners.values().next(),
        };
        let caller = listener.and_then(|listener| listener.questions.as_ref());
        let caller =
            caller.filter(|caller| takes(&caller.declared, params)).ok_or("The caller cannot be asked")?;
        let (answer, answered) = oneshot::channel();
        let question = Question { params: params.to_owned(), answer };
        caller.channel.try_send(question).map_err(|_| "The caller takes no more questions")?;
        Ok(Asked { answer: answered, call_over: caller.over.token().clone() })
    }

    pub fn tools_changed(&self) {
        self.tool_changes.send_replace(());
    }

    /// For a time in which the server could not tell us of changes.
    pub fn anything_may_have_changed(&self) {
        self.tools_changed();
        self.subscriptions.announce_all();
    }

    /// Counts a caller's request as open until the result is dropped, and for `doubt` longer unless it is settled.
    pub fn open(&self, call: u64, options: CallOptions, doubt: Duration) -> OpenCall<'_> {
        self.open.fetch_add(1, SeqCst);
        let questions = options.questions.zip(options.elicitation).map(|(channel, declared)| Askable {
            channel,
            declared: declared.to_owned(),
            over: CancellationToken::new().drop_guard(),
        });
        let listening = (options.progress.is_some() || questions.is_some()).then(|| {
            self.listeners.lock().insert(call, Listener { progress: options.progress, questions });
            call
        });
        OpenCall { inbox: self, listening, doubt: Some(doubt) }
    }
}

/// Whether a caller that declared this capability takes the question's mode. Declaring none means forms.
fn takes(declared: &RawValue, params: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Params {
        mode: Option<String>,
    }
    let modes = message::fields::<serde_json::Map<String, Value>>(declared);
    modes.zip(message::fields(params)).is_some_and(|(modes, Params { mode })| {
        let mode = mode.as_deref().unwrap_or("form");
        modes.contains_key(mode) || (mode == "form" && !modes.contains_key("url"))
    })
}

pub struct OpenCall<'a> {
    inbox: &'a Inbox,
    listening: Option<u64>,
    doubt: Option<Duration>,
}

impl OpenCall<'_> {
    /// The server is known to be done with the request.
    pub fn settle(mut self) {
        self.doubt = None;
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if let Some(doubt) = self.doubt {
            *self.inbox.in_doubt_until.lock() = Some(Instant::now() + doubt);
        }
        if let Some(call) = self.listening {
            self.inbox.listeners.lock().remove(&call);
        }
        self.inbox.open.fetch_sub(1, SeqCst);
    }
}
