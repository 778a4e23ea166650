//! Bounds the open feeds, each of which holds a NATS consumer and a page of events.

use std::sync::{Arc, Weak};

use axum::http::StatusCode;
use parking_lot::Mutex;
use toolgate_events::MemberId;

use crate::http::Problem;

const PER_MEMBER: usize = 16;
const IN_ALL: usize = 256;

#[derive(Default)]
pub struct Seats(Mutex<Vec<Weak<MemberId>>>);

/// Free again once it is dropped.
pub type Seat = Arc<MemberId>;

impl Seats {
    pub fn take(&self, member: MemberId) -> Result<Seat, Problem> {
        let mut taken = self.0.lock();
        taken.retain(|seat| seat.strong_count() > 0);
        let own = taken.iter().filter_map(Weak::upgrade).filter(|holder| **holder == member).count();
        if own >= PER_MEMBER || taken.len() >= IN_ALL {
            let detail = format!("a member may have {PER_MEMBER} feeds open, and the gateway {IN_ALL}");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_feeds", detail));
        }
        let seat = Arc::new(member);
        taken.push(Arc::downgrade(&seat));
        Ok(seat)
    }
}
