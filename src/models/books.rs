//! The spending in the log, together with the requests that the log does not show yet.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolgate_events::{
    ActivityEvent, Digest, RequestId, Timestamp, TokenId,
    activity::Denial,
    control::Budget,
    models::{Amount, Reservation},
};
use toolgate_projections::SpendingView;
use utoipa::ToSchema;

use crate::log::Batch;

/// A request that the log does not show after this long never began: its node died first.
const STARTING: Duration = Duration::from_mins(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub log: Digest,
    pub restored: Option<Timestamp>,
    pub position: u64,
    pub view: SpendingView,
}

pub struct Books {
    pub logged: Checkpoint,
    /// A request that this node admitted stays here until its ending has been read back from the log.
    own: HashMap<TokenId, HashMap<RequestId, Own>>,
}

struct Own {
    reservation: Reservation,
    charged: Option<Amount>,
    admitted: Instant,
}

/// A key's spending in the present period.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Spending {
    pub charged: Amount,
    /// What requests in flight hold.
    pub reserved: Amount,
    /// Null for a budget that never renews.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub renews_at: Option<Timestamp>,
}

impl Books {
    pub fn new(logged: Checkpoint) -> Self {
        Self { logged, own: HashMap::new() }
    }

    /// Lets a request pass while the charges and the other requests' reservations leave any of the budget.
    pub fn reserve(
        &mut self,
        key: TokenId,
        budget: Budget,
        request_id: RequestId,
        reservation: Reservation,
    ) -> Result<(), Denial> {
        let exhausts = |amount: Amount| {
            budget.tokens.is_some_and(|most| amount.tokens >= most)
                || budget.cost.is_some_and(|most| amount.cost >= most)
        };
        let Spending { charged, reserved, .. } = self.spending(key, reservation.period_end);
        if exhausts(charged) {
            return Err(Denial::BudgetExceeded);
        }
        if exhausts(charged + reserved) {
            return Err(Denial::BudgetReserved);
        }
        let own = Own { reservation, charged: None, admitted: Instant::now() };
        self.own.entry(key).or_default().insert(request_id, own);
        Ok(())
    }

    /// Without an amount, the request is one of which the log holds nothing.
    pub fn settle(&mut self, key: TokenId, request_id: RequestId, amount: Option<Amount>) {
        let Some(own) = self.own.get_mut(&key) else { return };
        match amount {
            Some(_) => drop(own.entry(request_id).and_modify(|own| own.charged = amount)),
            None => drop(own.remove(&request_id)),
        }
    }

    pub fn apply(&mut self, batch: &Batch<ActivityEvent>) {
        for event in batch.events.iter().map(|recorded| &recorded.event) {
            self.logged.view.apply(event);
            match (&event.data, event.actor) {
                (ActivityEvent::ModelFinished(finished), Some(actor)) => {
                    self.settle(actor.token, finished.ending.request_id, None)
                }
                (ActivityEvent::CallFinished(abandoned), None) => {
                    self.own.values_mut().for_each(|own| _ = own.remove(&abandoned.request_id));
                }
                _ => {}
            }
        }
        self.logged.position = batch.position;
        if batch.caught_up {
            self.forget_unstarted();
        }
    }

    /// For a log that has been read to its head.
    fn forget_unstarted(&mut self) {
        self.own.retain(|key, own| {
            own.retain(|request_id, own| {
                let logged = || self.logged.view.of(*key, own.reservation.period_end);
                own.admitted.elapsed() < STARTING
                    || logged().is_some_and(|key| key.reserved.contains_key(request_id))
            });
            !own.is_empty()
        });
    }

    pub fn newer_than(&self, position: u64) -> Option<Checkpoint> {
        (self.logged.position > position).then(|| self.logged.clone())
    }

    pub fn spending(&self, key: TokenId, period_end: Option<Timestamp>) -> Spending {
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
