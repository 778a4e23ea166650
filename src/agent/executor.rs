//! The threads that an agent's work runs on, and the session id that follows that work.
//!
//! They are the runtime's own, so that MCP sessions outlive a caller's runtime, and a caller may block its own.

use std::{panic::resume_unwind, sync::LazyLock, thread};

use reqwest::header::{HeaderName, HeaderValue};
use tokio::{
    runtime::{Builder, Runtime},
    task::{block_in_place, coop::unconstrained},
};
use tokio_util::task::AbortOnDropHandle;
use toolgate_events::CorrelationId;
use tracing::{Instrument, Span};
use uuid::Uuid;

use crate::http::correlation_header;

const THREAD_NAME: &str = "toolgate-agent";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name(THREAD_NAME).enable_all().build();
    runtime.expect("the system lets the process start threads")
});

tokio::task_local! {
    static SESSION: Option<CorrelationId>;
}

/// Every model request and tool call within `work` carries this `X-Session-Id`.
pub fn in_session<F: Future>(session: CorrelationId, work: F) -> impl Future<Output = F::Output> {
    SESSION.scope(Some(session), work)
}

pub fn session() -> Option<CorrelationId> {
    SESSION.try_with(Clone::clone).ok().flatten()
}

pub fn session_header() -> Option<(HeaderName, HeaderValue)> {
    session().as_ref().map(correlation_header)
}

pub fn session_or_new() -> CorrelationId {
    session().unwrap_or_else(|| session_named(Uuid::now_v7()))
}

pub fn session_named(id: Uuid) -> CorrelationId {
    id.to_string().parse().expect("a UUID is a session id")
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(RUNTIME.spawn(SESSION.scope(session(), work.in_current_span())))
}

pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    spawn(work).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (session, span) = (session(), Span::current());
    let task = RUNTIME.spawn_blocking(move || span.in_scope(|| SESSION.sync_scope(session, work)));
    task.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

/// For a future that waits only for [`run`].
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    // A task that blocks never yields, so tokio's budget for it would never be renewed.
    let wait = || futures_executor::block_on(unconstrained(work));
    if thread::current().name() == Some(THREAD_NAME) { block_in_place(wait) } else { wait() }
}
