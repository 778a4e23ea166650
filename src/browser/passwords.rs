//! Hashes and checks passwords with Argon2id, a few at a time, and slows down guessing.

use std::{sync::Arc, time::Duration};

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use axum::http::StatusCode;
use tokio::sync::Semaphore;
use toolgate_events::Digest;

use crate::{
    gateway::Work,
    http::{Problem, Throttle},
    log::{Log, random},
};

const LENGTHS: std::ops::RangeInclusive<usize> = 12..=256;
/// Each takes a thread and 19 MiB.
const AT_ONCE: usize = 2;

pub struct Passwords {
    turns: Arc<Semaphore>,
    /// By what was typed, so that it behaves alike whether or not such a member exists.
    each: Throttle<Digest>,
    all: Throttle<()>,
}

impl Passwords {
    pub fn open(log: &Log, work: &Work) -> Self {
        Self {
            turns: Semaphore::new(AT_ONCE).into(),
            each: Throttle::open(log, "guesses", work, 5, Duration::from_mins(1)),
            all: Throttle::open(log, "all-guesses", work, 30, Duration::from_secs(2)),
        }
    }

    pub(super) async fn hash(&self, password: String) -> Result<String, Problem> {
        if !LENGTHS.contains(&password.chars().count()) {
            let why = format!("a password has {} to {} characters", LENGTHS.start(), LENGTHS.end());
            return Err(Problem::bad_request("invalid_request", why));
        }
        let hashed = self.in_turn(move || hash(&password)).await.flatten();
        hashed.ok_or_else(|| Problem::unavailable("hashing_failed", "the password could not be hashed"))
    }

    /// Counts a guess at an account. It must come before any work for the guess.
    pub(super) async fn admit(&self, account: &str) -> Result<Guess<'_>, Problem> {
        let account = Digest::of(account);
        if self.all.admit(()).await? {
            if self.each.admit(account).await? {
                return Ok(Guess { passwords: self, account });
            }
            self.all.forgive(()).await;
        }
        let why = "there were too many wrong passwords; wait a minute, or use a sign-in link";
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "throttled", why))
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let turn = self.turns.clone().acquire_owned().await.ok()?;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.ok()
    }
}

pub(super) struct Guess<'a> {
    passwords: &'a Passwords,
    account: Digest,
}

impl Guess<'_> {
    /// Takes as long without a stored hash as with one. A right guess does not count.
    pub async fn proves_right(self, password: String, stored: Option<String>) -> bool {
        let check = self.passwords.in_turn(move || match stored {
            Some(stored) => Argon2::default().verify_password(password.as_bytes(), stored.as_str()).is_ok(),
            None => {
                std::hint::black_box(hash(&password));
                false
            }
        });
        let right = check.await == Some(true);
        if right {
            self.passwords.each.forgive(self.account).await;
            self.passwords.all.forgive(()).await;
        }
        right
    }
}

fn hash(password: &str) -> Option<String> {
    Some(Argon2::default().hash_password_with_salt(password.as_bytes(), &random::<16>()).ok()?.to_string())
}
