//! Keeps one session open with an upstream. However many callers wait for it, there is one handshake.

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    backoff::Backoff,
    error::{Fault, UpstreamError},
    inbox::Inbox,
    session::{Opened, Opener, Session, Way},
    watcher,
};

const MAX_RESTART_DELAY: Duration = Duration::from_secs(10);

pub struct Keeper {
    opener: Opener,
    /// Paces the starts of a command, however many calls ask for one.
    restarts: tokio::sync::Mutex<Backoff>,
    current: ArcSwapOption<Session>,
    /// The handshake under way. `current` changes only under this lock.
    opening: Mutex<Option<Shared<BoxFuture<'static, Opened>>>>,
    watcher: Once,
    pub closed: CancellationToken,
}

impl Keeper {
    pub fn new(opener: Opener) -> Arc<Self> {
        Arc::new(Self {
            opener,
            restarts: Backoff::up_to(MAX_RESTART_DELAY).into(),
            current: ArcSwapOption::empty(),
            opening: Mutex::new(None),
            watcher: Once::new(),
            closed: CancellationToken::new(),
        })
    }

    pub fn inbox(&self) -> &Inbox {
        &self.opener.inbox
    }

    pub fn live(&self) -> Option<Arc<Session>> {
        self.current.load_full().filter(|session| !session.is_over())
    }

    /// The live session, opened if there is none.
    pub async fn get(self: &Arc<Self>) -> Opened {
        let handshake = {
            let mut opening = self.opening.lock();
            if let Some(session) = self.live() {
                return Ok(session);
            }
            opening.get_or_insert_with(|| self.start_handshake().shared()).clone()
        };
        handshake.await.map_err(UpstreamError::before_sending)
    }

    /// The handshake is a task of its own, so that it outlives a caller who gives up.
    fn start_handshake(self: &Arc<Self>) -> BoxFuture<'static, Opened> {
        let this = Arc::clone(self);
        let task = tokio::spawn(async move {
            let limit = this.opener.limits.list_timeout;
            let handshake = async {
                if matches!(this.opener.way, Way::Stdio(_)) {
                    this.restarts.lock().await.wait().await;
                }
                tokio::time::timeout(limit, this.opener.open()).await
            };
            let opened = this.closed.run_until_cancelled(handshake).await;
            let mut opening = this.opening.lock();
            *opening = None;
            let opened = opened.filter(|_| !this.closed.is_cancelled()).ok_or(Fault::Closed)?;
            let session = opened.map_err(|_| Fault::TimedOut(limit))??;
            this.current.store(Some(Arc::clone(&session)));
            this.watcher.call_once(|| {
                // Boxed, or the task would hold it several times over.
                let watching = Box::pin(watcher::watch(Arc::clone(&this), Arc::clone(&session)));
                tokio::spawn(this.closed.clone().run_until_cancelled_owned(watching));
            });
            Ok(session)
        });
        task.map(|joined| joined.unwrap_or_else(|_| Err(Fault::Closed.into()))).boxed()
    }

    /// Stops the background work for good, and gives up the session.
    pub fn close(&self) -> Option<Arc<Session>> {
        let _opening = self.opening.lock();
        self.closed.cancel();
        self.current.swap(None)
    }
}
