//! A chat, or one run of an action. Threads hold prompts and results, so they are only ever in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;
use toolgate_events::{Actor, ContextId, CorrelationId, MemberId};
use uuid::Uuid;

use super::{chat::Chat, gate::Waiting, outcome::Outcome};
use crate::http::Problem;

const MOST_PER_MEMBER: usize = 10;
const IDLE_LIFETIME: Duration = Duration::from_hours(2);
const MAX_BYTES: usize = 8 << 20;

/// Each member's, the least recently used first.
#[derive(Default)]
pub struct Threads(parking_lot::Mutex<HashMap<MemberId, VecDeque<Kept>>>);

struct Kept {
    key: (Actor, Uuid),
    used: Instant,
    /// Requests take turns, so the second of a double click finds the first one's work done.
    thread: Arc<Mutex<Thread>>,
}

pub struct Thread {
    pub session: CorrelationId,
    pub context: ContextId,
    pub entries: Vec<Entry>,
    pub waiting: Option<Waiting>,
    pub chat: Option<Chat>,
}

pub enum Entry {
    Member(String),
    Model(String),
    Fault(String),
    /// A helper that reaches nothing outside the gateway, or an action.
    Step {
        name: String,
        arguments: String,
        is_action: bool,
        outcome: Outcome,
    },
}

impl Threads {
    /// A thread belongs to the browser session that began it.
    pub fn find(&self, actor: Actor, id: Uuid) -> Result<Arc<Mutex<Thread>>, Problem> {
        self.touch(actor, id, || None).ok_or_else(|| {
            let why =
                "this chat or run is gone: the Playground keeps only recent ones, and none over a restart";
            Problem::new(axum::http::StatusCode::NOT_FOUND, "not_found", why)
        })
    }

    /// Finds it, or begins it.
    pub fn open(&self, actor: Actor, id: Uuid) -> Arc<Mutex<Thread>> {
        self.touch(actor, id, || Some(Thread::new())).expect("a missing thread is made")
    }

    fn touch(&self, actor: Actor, id: Uuid, new: fn() -> Option<Thread>) -> Option<Arc<Mutex<Thread>>> {
        let (mut members, key) = (self.0.lock(), (actor, id));
        members.retain(|_, own| {
            own.retain(|kept| kept.used.elapsed() < IDLE_LIFETIME);
            !own.is_empty()
        });
        let own = members.entry(actor.member).or_default();
        let found = own.iter().position(|kept| kept.key == key).and_then(|place| own.remove(place));
        let thread = found.map(|kept| kept.thread).or_else(|| Some(Mutex::new(new()?).into()))?;
        own.push_back(Kept { key, used: Instant::now(), thread: Arc::clone(&thread) });
        if own.len() > MOST_PER_MEMBER {
            own.pop_front();
        }
        Some(thread)
    }
}

impl Thread {
    fn new() -> Self {
        let session = format!("playground-{}", Uuid::new_v4().simple());
        Self {
            session: session.parse().expect("letters, digits and a hyphen make a session id"),
            context: ContextId::generate(),
            entries: Vec::new(),
            waiting: None,
            chat: None,
        }
    }

    pub fn is_full(&self) -> bool {
        let size = |entry: &Entry| match entry {
            Entry::Member(text) | Entry::Model(text) | Entry::Fault(text) => text.len(),
            Entry::Step { arguments, outcome, .. } => arguments.len() + outcome.size(),
        };
        self.entries.iter().map(size).sum::<usize>() > MAX_BYTES
    }
}
