//! Holds keys to their budgets: the spending in the log, with this gateway's requests that it does not show yet.

use std::{
    collections::HashMap,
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
    ActivityEvent, Digest, RequestId, Stream, Timestamp, TokenId,
    activity::Denial,
    control::Budget,
    models::{Amount, Reservation},
    now,
};
use toolgate_projections::{ControlView, SpendingView, control::Token};
use utoipa::ToSchema;

use crate::{
    gateway::Work,
    http::Problem,
    log::{Batch, Log, LogError, Start, write_private},
};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Budgets {
    log: Log,
    ledger: Mutex<Ledger>,
    /// Whether the view holds all that was spent before this start.
    ready: watch::Sender<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Checkpoint {
    log: Digest,
    position: u64,
    view: SpendingView,
}

struct Ledger {
    logged: Checkpoint,
    /// A request stays here until its ending has been read back from the log.
    own: HashMap<TokenId, HashMap<RequestId, Own>>,
}

struct Own {
    reservation: Reservation,
    charged: Option<Amount>,
}

/// A key's spending in the present period.
#[derive(Serialize, ToSchema)]
pub struct Spending {
    pub charged: Amount,
    /// What requests in flight hold.
    pub reserved: Amount,
    /// Null for a budget that never renews.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub renews_at: Option<Timestamp>,
}

impl Budgets {
    pub async fn open(log: Log, data_dir: &Path, work: &Work) -> anyhow::Result<Arc<Self>> {
        let (path, head) = (data_dir.join("spending.json"), log.head(Stream::Activity).await?);
        let stored = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        // One from another log, or from beyond a restored one, is made again.
        let fits = |stored: &Checkpoint| stored.log == log.identity() && stored.position <= head;
        let empty = Checkpoint { log: log.identity(), position: 0, view: SpendingView::default() };
        let mut logged = stored.filter(fits).unwrap_or(empty);
        if !has_budgets(&log.control().view()) {
            logged.position = head;
        }
        tracing::debug!(unread = head - logged.position, "spending resumes");
        let ready = watch::Sender::new(logged.position == head);
        let budgets =
            Arc::new(Self { log, ledger: Mutex::new(Ledger { logged, own: HashMap::new() }), ready });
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
        timeout(CATCH_UP_TIMEOUT, ready.wait_for(|ready| *ready)).await.map(drop).map_err(|_| {
            Problem::unavailable(
                "spending_behind",
                "spending has not caught up with the log; try again shortly",
            )
        })
    }

    /// `None` for a key without a budget, and while its spending is not known.
    pub async fn spending(&self, key: &Token) -> Option<Spending> {
        let period_end = budget_of(key)?.period.end(now());
        self.ready_for(key.issued.token).await.ok()?;
        Some(self.ledger.lock().spending(key.issued.token, period_end))
    }

    /// Lets a request pass while the charges and the other requests' reservations leave any of the budget.
    pub(super) fn reserve(
        &self,
        key: TokenId,
        budget: Budget,
        request_id: RequestId,
        reservation: Reservation,
    ) -> Result<(), Denial> {
        let exhausts = |amount: Amount| {
            budget.tokens.is_some_and(|most| amount.tokens >= most)
                || budget.cost.is_some_and(|most| amount.cost >= most)
        };
        let mut ledger = self.ledger.lock();
        let Spending { charged, reserved, .. } = ledger.spending(key, reservation.period_end);
        if exhausts(charged) {
            return Err(Denial::BudgetExceeded);
        }
        if exhausts(charged + reserved) {
            return Err(Denial::BudgetReserved);
        }
        ledger.own.entry(key).or_default().insert(request_id, Own { reservation, charged: None });
        Ok(())
    }

    pub(super) fn charge(&self, key: TokenId, request_id: RequestId, amount: Amount) {
        if let Some(own) = self.ledger.lock().own.get_mut(&key).and_then(|own| own.get_mut(&request_id)) {
            own.charged = Some(amount);
        }
    }

    /// For a request of which the log holds nothing.
    pub(super) fn release(&self, key: TokenId, request_id: RequestId) {
        self.ledger.lock().forget(key, request_id);
    }

    async fn keep_following(self: Arc<Self>, head_at_start: u64) {
        let Err(error) = self.follow(head_at_start).await;
        self.ready.send_replace(false);
        tracing::error!(%error, "spending cannot be read, so keys with a budget are refused");
    }

    async fn follow(&self, head_at_start: u64) -> Result<std::convert::Infallible, LogError> {
        self.idle_until_a_budget_exists().await;
        let mut reader = self.log.read::<ActivityEvent>(Start::After(self.ledger.lock().logged.position));
        loop {
            let batch = reader.next().await?;
            self.ledger.lock().apply(&batch);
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
            if has_budgets(&self.log.control().view()) {
                return;
            }
            if let Ok(head) = head {
                self.ledger.lock().logged.position = head;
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
            let Some(mut checkpoint) = self.ledger.lock().newer_than(saved) else { continue };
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

impl Ledger {
    fn apply(&mut self, batch: &Batch<ActivityEvent>) {
        for event in batch.events.iter().map(|recorded| &recorded.event) {
            self.logged.view.apply(event);
            if let (ActivityEvent::ModelFinished(finished), Some(actor)) = (&event.data, event.actor) {
                self.forget(actor.token, finished.ending.request_id);
            }
        }
        self.logged.position = batch.position;
    }

    fn forget(&mut self, key: TokenId, request_id: RequestId) {
        self.own.get_mut(&key).map(|own| own.remove(&request_id));
    }

    fn newer_than(&self, position: u64) -> Option<Checkpoint> {
        (self.logged.position > position).then(|| self.logged.clone())
    }

    fn spending(&self, key: TokenId, period_end: Option<Timestamp>) -> Spending {
        let (logged, own) = (self.logged.view.of(key, period_end), self.own.get(&key));
        let mut charged = logged.map(|logged| logged.charged).unwrap_or_default();
        let open = logged.into_iter().flat_map(|logged| &logged.reserved);
        let others = open.filter(|(request_id, _)| own.is_none_or(|own| !own.contains_key(request_id)));
        let mut reserved = others.map(|(_, amount)| *amount).sum();
        for own in own.into_iter().flat_map(HashMap::values) {
            match own.charged {
                _ if own.reservation.period_end != period_end => {}
                Some(amount) => charged = charged + amount,
                None => reserved = own.reservation.amount + reserved,
            }
        }
        Spending { charged, reserved, renews_at: period_end }
    }
}

fn budget_of(key: &Token) -> Option<Budget> {
    key.issued.grant.as_ref()?.budget.filter(|_| !key.revoked)
}

fn has_budgets(view: &ControlView) -> bool {
    view.tokens.values().any(|key| budget_of(key).is_some())
}
