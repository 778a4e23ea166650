//! What a permitted call may still have to pass: argument rules, rate limits, its idempotency key and an approval.

pub mod approvals;
pub mod condition;
mod keys;
mod rates;
mod spec;
mod stop;
mod syntax;
mod threads;
pub mod trial;

use std::{sync::Arc, time::Duration};

use serde_json::value::RawValue;
pub use spec::{Condition, RuleSpec};
pub use stop::Stop;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{sleep, timeout},
};
use toolgate_events::{Actor, ApprovalId, RequestId, control::ApprovalTerms};
use toolgate_projections::{Permit, control::Rule};

use self::{approvals::Approvals, condition::Conditions, keys::Keys, rates::Rates};
use crate::{
    gateway::{Gateway, Work},
    log::{Log, LogError},
};

const TIDY_EVERY: Duration = Duration::from_secs(1);
/// How often a conditional append is decided again after someone else's came first.
const ATTEMPTS: usize = 32;

pub struct Rules {
    pub approvals: Approvals,
    conditions: Conditions,
    rates: Rates,
    keys: Keys,
}

/// A call that has its permit and valid arguments.
pub struct Candidate<'a> {
    pub gateway: &'a Gateway,
    pub request_id: RequestId,
    pub actor: Actor,
    pub permit: Permit<'a>,
    pub arguments: &'a RawValue,
    pub rules: &'a [&'a Rule],
    pub approval: Option<ApprovalTerms>,
    pub idempotency_key: Option<&'a str>,
    /// The call that asked for input. It had the same approval terms and key, and has spent them.
    pub continues: Option<RequestId>,
}

#[derive(Default)]
pub struct Admission {
    pub approval: Option<ApprovalId>,
    claim: Option<keys::Claim>,
}

impl Rules {
    pub async fn open(log: &Log, work: &Work) -> Result<Arc<Self>, LogError> {
        let rules = Arc::new(Self {
            approvals: Approvals::open(log.clone()).await?,
            conditions: Conditions::default(),
            rates: Rates::open(log, work),
            keys: Keys::open(log).await?,
        });
        work.in_background(rules.clone().tidy(log.clone()));
        Ok(rules)
    }

    /// A call that is stopped counts against no limit, and keeps no key.
    pub async fn admit(&self, call: &Candidate<'_>) -> Result<Admission, Stop> {
        self.conditions.check(call).await?;
        let places = self.rates.reserve(call).await?;
        let admission = self.claim(call).await;
        if admission.is_err() {
            self.rates.give_back(places).await;
        }
        admission
    }

    /// Takes the call's key, and uses up its approval.
    async fn claim(&self, call: &Candidate<'_>) -> Result<Admission, Stop> {
        let mut admission = Admission { approval: None, claim: self.keys.claim(call).await? };
        if let Some(terms) = call.approval.filter(|_| call.continues.is_none()) {
            match self.approvals.use_or_request(call, terms).await {
                Ok(approval) => admission.approval = Some(approval),
                Err(stop) => {
                    self.not_sent(admission).await;
                    return Err(stop);
                }
            }
        }
        Ok(admission)
    }

    /// Frees the key of a call that provably did not run.
    pub async fn not_sent(&self, admission: Admission) {
        if let Some(claim) = admission.claim {
            self.keys.free(claim).await;
        }
    }

    async fn tidy(self: Arc<Self>, log: Log) {
        loop {
            self.rates.forget_idle();
            self.conditions.retain(&log.control().view());
            self.keys.free_overdue().await;
            if let Err(error) = self.approvals.expire().await {
                tracing::debug!("expiring approvals is put off: {error}");
            }
            sleep(TIDY_EVERY).await;
        }
    }
}

/// A gateway's appends to one ledger take turns, since all but one would lose. Nobody queues for long.
async fn take_turn<T>(turn: &Mutex<T>) -> Result<MutexGuard<'_, T>, LogError> {
    timeout(Duration::from_secs(5), turn.lock()).await.map_err(|_| contended())
}

fn contended() -> LogError {
    LogError::Unavailable("too many others are writing to it".into())
}
