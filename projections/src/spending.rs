//! What each model key with a budget has spent in its latest period.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toolgate_events::{
    ActivityEvent, Event, RequestId, Timestamp, TokenId,
    models::{Amount, Reservation},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpendingView(BTreeMap<TokenId, KeySpending>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeySpending {
    period_end: Option<Timestamp>,
    pub charged: Amount,
    /// What the requests that have not finished hold.
    pub reserved: BTreeMap<RequestId, Amount>,
}

impl SpendingView {
    /// A request counts in the period in which it began. A repeated ending changes nothing.
    pub fn apply(&mut self, event: &Event<ActivityEvent>) {
        match (&event.data, event.actor) {
            (ActivityEvent::ModelStarted(started), Some(actor)) => {
                if let Some(reservation) = started.reserved {
                    self.0.entry(actor.token).or_default().reserve(started.request_id, reservation);
                }
            }
            (ActivityEvent::ModelFinished(finished), Some(actor)) => {
                if let Some(key) = self.0.get_mut(&actor.token) {
                    key.settle(finished.ending.request_id, finished.charged);
                }
            }
            // Nobody knows what an abandoned request used, so it pays what it held.
            (ActivityEvent::CallFinished(abandoned), None) => {
                self.0.values_mut().for_each(|key| key.settle(abandoned.request_id, None));
            }
            _ => {}
        }
    }

    pub fn of(&self, token: TokenId, period_end: Option<Timestamp>) -> Option<&KeySpending> {
        self.0.get(&token).filter(|key| key.period_end == period_end)
    }

    pub fn retain(&mut self, keep: impl Fn(&TokenId) -> bool) {
        self.0.retain(|token, _| keep(token));
    }
}

impl KeySpending {
    fn reserve(&mut self, request_id: RequestId, Reservation { amount, period_end }: Reservation) {
        if period_end > self.period_end {
            *self = Self { period_end, ..Self::default() };
        }
        if period_end == self.period_end {
            self.reserved.insert(request_id, amount);
        }
    }

    fn settle(&mut self, request_id: RequestId, charged: Option<Amount>) {
        if let Some(reserved) = self.reserved.remove(&request_id) {
            self.charged = self.charged + charged.unwrap_or(reserved);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_charged_once_and_in_the_period_in_which_it_began() {
        let tokens = |tokens| Amount { tokens, ..Amount::default() };
        let held = |day| Reservation { amount: tokens(100), period_end: Timestamp::from_timestamp(day, 0) };
        let [first, second, third, late] = [(); 4].map(|()| RequestId::generate());
        let mut key = KeySpending::default();
        key.reserve(first, held(1));
        key.reserve(second, held(1));
        key.settle(first, Some(tokens(7)));
        key.settle(first, Some(tokens(7)));
        assert_eq!((key.charged, key.reserved.len()), (tokens(7), 1));

        key.reserve(third, held(2));
        key.reserve(late, held(1));
        for request_id in [second, late, third] {
            key.settle(request_id, None);
        }
        assert_eq!((key.charged, key.reserved.len()), (tokens(100), 0));
    }
}
