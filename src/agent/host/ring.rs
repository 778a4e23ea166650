//! The latest invocations, in memory. No field can hold a body or a token.

use std::{collections::VecDeque, time::Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolgate_events::{Timestamp, now};
use utoipa::ToSchema;
use uuid::Uuid;

/// Newest first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Invocations {
    pub items: Vec<Invocation>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Invocation {
    pub id: Uuid,
    /// When it began.
    #[schema(value_type = String, format = DateTime)]
    pub timestamp: Timestamp,
    #[schema(inline)]
    pub kind: Kind,
    #[schema(inline)]
    pub status: Status,
    /// Null while it runs.
    pub latency_ms: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Invoke,
    ToolCall,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Ok,
    Error,
    Timeout,
    Cancelled,
}

pub struct Ring {
    size: usize,
    items: Mutex<VecDeque<Invocation>>,
}

impl Ring {
    pub fn new(size: usize) -> Self {
        Self { size, items: Mutex::default() }
    }

    pub fn enter(&self, id: Uuid, kind: Kind, status: Status, latency_ms: Option<u64>) {
        let mut items = self.items.lock();
        items.truncate(self.size - 1);
        items.push_front(Invocation { id, timestamp: now(), kind, status, latency_ms });
    }

    /// Enters an invocation as running, and again with the status that `work` gives.
    pub async fn around<T>(&self, id: Uuid, kind: Kind, work: impl Future<Output = (Status, T)>) -> T {
        let began = Instant::now();
        self.enter(id, kind, Status::Running, None);
        let (status, output) = work.await;
        if let Some(item) = self.items.lock().iter_mut().find(|item| item.id == id) {
            (item.status, item.latency_ms) = (status, began.elapsed().as_millis().try_into().ok());
        }
        output
    }

    pub fn list(&self) -> Invocations {
        Invocations { items: self.items.lock().iter().copied().collect() }
    }
}
