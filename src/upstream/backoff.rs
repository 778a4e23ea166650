//! Paces attempts that keep failing.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const FIRST_DELAY: Duration = Duration::from_millis(50);
/// An attempt that lasted this long has worked.
const SETTLED: Duration = Duration::from_secs(30);

pub struct Backoff {
    delay: Duration,
    max_delay: Duration,
    last_attempt: Instant,
}

impl Backoff {
    pub fn up_to(max_delay: Duration) -> Self {
        Self { delay: FIRST_DELAY, max_delay, last_attempt: Instant::now() }
    }

    /// Keeps attempts twice as far apart each time, and starts afresh after one that lasted.
    pub async fn wait(&mut self) {
        if self.last_attempt.elapsed() > SETTLED {
            self.delay = FIRST_DELAY;
        }
        sleep_until(self.last_attempt + self.delay).await;
        (self.delay, self.last_attempt) = ((self.delay * 2).min(self.max_delay), Instant::now());
    }
}
