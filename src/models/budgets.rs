//! Holds keys to their budgets. Every node follows the spending in the log, and the one on duty admits requests.

use std::{
    future::ready,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use toolgate_events::{
    ActivityEvent, RequestId, Stream, Timestamp, TokenId,
    activity::Denial,
    control::Budget,
    models::{Amount, Reservation},
    now,
};
use toolgate_projections::{ControlView, SpendingView, control::Token};

use super::books::{Books, Checkpoint, Spending};
use crate::{
    gateway::Work,
    http::Problem,
    log::{Log, LogError, Start, backup::SPENDING_FILE, write_private},
    peers::{Line, Tally},
};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a node that has just come on duty keeps a request waiting.
const TAKING_OVER: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

pub struct Budgets {
    log: Log,
    books: Arc<Mutex<Books>>,
    /// Whether the view holds all that was spent before this start.
    ready: watch::Sender<bool>,
    /// Whether it holds all that was spent before this node came on duty.
    has_taken_over: watch::Sender<bool>,
    /// `None` while the spending is not known.
    tally: Tally<(TokenId, Question), Option<Result<Spending, Denial>>>,
    endings: Arc<Line<Ending, ()>>,
}

type Ending = (TokenId, RequestId, Option<Amount>);

#[derive(Serialize, Deserialize)]
struct Question {
    period_end: Option<Timestamp>,
    reserve: Option<(Budget, RequestId, Reservation)>,
}

impl Budgets {
    pub async fn open(log: Log, data_dir: &Path, work: &Work) -> anyhow::Result<Arc<Self>> {
        let path = data_dir.join(SPENDING_FILE);
        let empty = Checkpoint {
            log: log.identity(),
            restored: log.restored(),
            position: 0,
            view: SpendingView::default(),
        };
        let books = Arc::new(Mutex::new(Books::new(empty)));
        let head = resume(&log, &path, &books, work).await?;
        let position = books.lock().logged.position;
        tracing::debug!(unread = head - position, "spending resumes");

        let (endings, own) = (Line::new(&log, "charges"), books.clone());
        endings.answer(work, move |(key, request_id, amount)| {
            own.lock().settle(key, request_id, amount);
            ready(())
        });
        let (ready, has_taken_over) = (watch::Sender::new(position == head), watch::Sender::new(true));
        let (own, states) = (books.clone(), [ready.subscribe(), has_taken_over.subscribe()]);
        let tally = Tally::open(&log, "budgets", work, move |(key, question)| {
            answer(own.clone(), states.clone(), key, question)
        });
        let budgets = Arc::new(Self { log, books, ready, has_taken_over, tally, endings });
        if budgets.log.fleet().is_shared() {
            work.in_background(budgets.clone().keep_taking_over());
        }
        work.in_background(budgets.clone().keep_following(head));
        work.in_background(budgets.clone().keep_checkpointing(path));
        Ok(budgets)
    }

    /// Waits until the key's spending is known. A key without a budget never waits.
    pub async fn ready_for(&self, key: TokenId) -> Result<(), Problem> {
        if self.log.control().view().tokens.get(&key).and_then(|key| budget_of(key)).is_none() {
            return Ok(());
        }
        let mut ready = self.ready.subscribe();
        timeout(CATCH_UP_TIMEOUT, ready.wait_for(|ready| *ready)).await.map(drop).map_err(|_| behind())
    }

    /// `None` for a key without a budget, and while its spending is not known.
    pub async fn spending(&self, key: &Token) -> Option<Spending> {
        let period_end = budget_of(key)?.period.end(now());
        self.ready_for(key.issued.token).await.ok()?;
        self.tally.ask((key.issued.token, Question { period_end, reserve: None })).await.ok()??.ok()
    }

    pub(super) async fn reserve(
        &self,
        key: TokenId,
        budget: Budget,
        request_id: RequestId,
        reservation: Reservation,
    ) -> Result<Result<(), Denial>, Problem> {
        let question =
            Question { period_end: reservation.period_end, reserve: Some((budget, request_id, reservation)) };
        Ok(self.tally.ask((key, question)).await?.ok_or_else(behind)?.map(drop))
    }

    /// Without an amount, the request is one of which the log holds nothing.
    /// If this does not reach the node on duty, the reservation stands until that has read the log.
    pub(super) fn settle(&self, key: TokenId, request_id: RequestId, amount: Option<Amount>) {
        self.books.lock().settle(key, request_id, amount);
        if self.log.fleet().is_shared() {
            let endings = self.endings.clone();
            tokio::spawn(async move { endings.tell(&(key, request_id, amount)).await });
        }
    }

    /// A node that comes on duty first reads what the one before it admitted.
    async fn keep_taking_over(self: Arc<Self>) {
        loop {
            self.has_taken_over.send_replace(false);
            self.log.fleet().until_duty_is(true).await;
            let head = loop {
                match self.log.head(Stream::Activity).await {
                    Ok(head) => break head,
                    Err(_) => sleep(CHECKPOINT_INTERVAL).await,
                }
            };
            while has_budgets(&self.log.control().view()) && self.books.lock().logged.position < head {
                sleep(POLL).await;
            }
            self.has_taken_over.send_replace(true);
            self.log.fleet().until_duty_is(false).await;
        }
    }

    async fn keep_following(self: Arc<Self>, head_at_start: u64) {
        let Err(error) = self.follow(head_at_start).await;
        self.ready.send_replace(false);
        tracing::error!(%error, "spending cannot be read, so keys with a budget are refused");
    }

    async fn follow(&self, head_at_start: u64) -> Result<std::convert::Infallible, LogError> {
        self.idle_until_a_budget_exists().await;
        let mut reader = self.log.read::<ActivityEvent>(Start::After(self.books.lock().logged.position));
        loop {
            let batch = reader.next().await?;
            self.books.lock().apply(&batch);
            if batch.position >= head_at_start && !*self.ready.borrow() {
                self.ready.send_replace(true);
            }
        }
    }

    /// Spares a gateway without budgets a second reading of every call.
    async fn idle_until_a_budget_exists(&self) {
        loop {
            // The head first: if there is no budget afterwards, nothing up to it was charged to one.
            let head = self.log.head(Stream::Activity).await;
            let is_current = self.log.health().is_ok();
            if has_budgets(&self.log.control().view()) {
                return;
            }
            if let (Ok(head), true) = (head, is_current) {
                self.books.lock().logged.position = head;
            }
            let mut changes = self.log.control().changes();
            let issued = changes.wait_for(|_| has_budgets(&self.log.control().view()));
            drop(timeout(Duration::from_mins(1), issued).await);
        }
    }

    async fn keep_checkpointing(self: Arc<Self>, path: PathBuf) {
        let mut saved = 0;
        loop {
            sleep(CHECKPOINT_INTERVAL).await;
            let Some(mut checkpoint) = self.books.lock().newer_than(saved) else { continue };
            let view = self.log.control().view();
            checkpoint.view.retain(|key| view.tokens.get(key).is_none_or(|key| !key.revoked));
            saved = checkpoint.position;
            let path = path.clone();
            let write = move || write_private(&path, crate::json::raw(&checkpoint).get());
            if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
                tracing::warn!("spending was not checkpointed: {error:#}");
            }
        }
    }
}

/// Finds the checkpoint to go on from, and returns the head of the stream.
async fn resume(log: &Log, path: &Path, books: &Arc<Mutex<Books>>, work: &Work) -> anyhow::Result<u64> {
    let (peers, own) = (Line::<(), Checkpoint>::new(log, "spending"), books.clone());
    peers.answer(work, move |()| ready(own.lock().logged.clone()));
    let stored = std::fs::read(path).ok().and_then(|json| serde_json::from_slice::<Checkpoint>(&json).ok());
    // One from another log, or from before a restore, is made again.
    let is_ours = |kept: &Checkpoint| kept.log == log.identity() && kept.restored == log.restored();
    let mut stored = stored.filter(is_ours);
    if stored.is_none() && has_budgets(&log.control().view()) {
        // Other nodes know of spending whose events have expired.
        stored =
            peers.ask_all(&()).await.into_iter().filter(is_ours).max_by_key(|checkpoint| checkpoint.position);
    }
    let position = stored.as_ref().map_or(0, |stored| stored.position);
    let head =
        log.patiently(|| async { anyhow::Ok(log.head_against(Stream::Activity, position).await?) }).await?;
    let is_current = log.health().is_ok();
    let logged = &mut books.lock().logged;
    if let Some(stored) = stored.filter(|stored| stored.position <= head) {
        *logged = stored;
    }
    if is_current && !has_budgets(&log.control().view()) {
        logged.position = head;
    }
    Ok(head)
}

async fn answer(
    books: Arc<Mutex<Books>>,
    states: [watch::Receiver<bool>; 2],
    key: TokenId,
    Question { period_end, reserve }: Question,
) -> Option<Result<Spending, Denial>> {
    for mut state in states {
        timeout(TAKING_OVER, state.wait_for(|holds| *holds)).await.ok()?.ok()?;
    }
    let mut books = books.lock();
    let reserved =
        reserve.map_or(Ok(()), |(budget, id, reservation)| books.reserve(key, budget, id, reservation));
    Some(reserved.map(|()| books.spending(key, period_end)))
}

fn behind() -> Problem {
    Problem::unavailable("spending_behind", "spending has not caught up with the log; try again shortly")
}

fn budget_of(key: &Token) -> Option<Budget> {
    key.issued.grant.as_ref()?.budget.filter(|_| !key.revoked)
}

fn has_budgets(view: &ControlView) -> bool {
    view.tokens.values().any(|key| budget_of(key).is_some())
}
