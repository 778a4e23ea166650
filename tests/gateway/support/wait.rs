//! Waiting for a condition, with a deadline.

use std::time::Duration;

pub const DEADLINE: Duration = Duration::from_secs(20);

/// The future's output, or a panic that names `what` was awaited.
pub async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until the condition holds.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    within_deadline(what, polling).await;
}
