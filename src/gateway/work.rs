//! The gateway's tasks, sorted by what a shutdown does with them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone, Default)]
pub struct Work {
    requests: TaskTracker,
    background: TaskTracker,
    closing: CancellationToken,
    stop: CancellationToken,
}

impl Work {
    /// Work that goes on to its end even if its client hangs up. A shutdown waits for it.
    pub fn to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Uninterrupted<T> {
        Uninterrupted(Some(self.requests.track_future(work).boxed()))
    }

    /// Work that a shutdown drops, once the requests are done.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// Resolves when a shutdown begins. Whatever would wait for ever, such as an open stream, ends then.
    pub fn closing(&self) -> impl Future<Output = ()> + use<> {
        self.closing.clone().cancelled_owned()
    }

    pub fn begin_closing(&self) {
        self.closing.cancel();
    }

    pub async fn finish_requests(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    pub(super) async fn stop_background(&self) {
        self.stop.cancel();
        self.background.close();
        self.background.wait().await;
    }
}

/// Runs on its caller's task, and gets a task of its own only if it is dropped early.
pub struct Uninterrupted<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Future for Uninterrupted<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let output = ready!(self.0.as_mut().expect("polled after its end").poll_unpin(context));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<T: Send + 'static> Drop for Uninterrupted<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}
