//! Rate limits: an exact sliding window for each rule and each thing that it counts, at the node on duty.

use std::{collections::VecDeque, future::ready, ops::Add, sync::Arc, time::Duration};

use dashmap::DashMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolgate_events::{
    Actor, MemberId, Revision, ServerName, TokenId, ToolName,
    activity::Denial,
    control::{Demand, Per, RateLimit},
};
use toolgate_projections::Permit;

use super::{Candidate, Stop};
use crate::{gateway::Work, log::Log, peers::Tally};

pub struct Rates {
    windows: Arc<Windows>,
    tally: Tally<Request, Result<Places, Reached>>,
}

/// When each counted call leaves its window, from `origin` and soonest first.
struct Windows {
    origin: Instant,
    ends: DashMap<Window, VecDeque<Duration>>,
}

/// Under the rule's revision, so that a changed rule counts afresh.
pub(super) type Window = (Revision, Counted);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Counted {
    Member(MemberId),
    Token(TokenId),
    Server(ServerName),
    Action(ServerName, ToolName),
}

/// A call's places in its windows.
#[derive(Default, Serialize, Deserialize)]
pub struct Places(Vec<(Window, Duration)>);

#[derive(Serialize, Deserialize)]
enum Request {
    Take(Vec<(Window, RateLimit)>),
    GiveBack(Places),
}

/// The longest wait, and the index of its limit.
type Reached = (Duration, usize);

impl Rates {
    pub fn open(log: &Log, work: &Work) -> Self {
        let windows = Arc::new(Windows { origin: Instant::now(), ends: DashMap::new() });
        let own = windows.clone();
        let tally = Tally::open(log, "rates", work, move |request| {
            ready(match request {
                Request::Take(limits) => own.take(limits),
                Request::GiveBack(places) => {
                    own.give_back(places);
                    Ok(Places::default())
                }
            })
        });
        Self { windows, tally }
    }

    /// If several limits are reached, the refusal is that of the longest wait.
    pub async fn reserve(&self, call: &Candidate<'_>) -> Result<Places, Stop> {
        let (mut rules, mut limits) = (Vec::new(), Vec::new());
        for rule in call.rules {
            let Demand::RateLimit(limit) = rule.set.demand else { continue };
            rules.push((&rule.set.rule, limit));
            limits.push(((rule.revision, Counted::of(call.actor, call.permit, limit.per)), limit));
        }
        if limits.is_empty() {
            return Ok(Places::default());
        }
        self.tally.ask(Request::Take(limits)).await?.map_err(|(wait, index)| {
            let ((rule, RateLimit { calls, seconds, .. }), wait) = (rules[index], wait.as_secs_f64().ceil());
            let message = format!(
                "The rule {rule} limits calls to {calls} in {seconds} s. Nothing was sent. Try again in {wait} s."
            );
            Stop::new(Denial::RateLimited, "rate_limited", message).by(rule)
        })
    }

    pub async fn give_back(&self, places: Places) {
        if !places.0.is_empty() {
            drop(self.tally.ask(Request::GiveBack(places)).await);
        }
    }

    pub fn forget_idle(&self) {
        let now = self.windows.origin.elapsed();
        self.windows.ends.retain(|_, ends| ends.back().is_some_and(|&end| end > now));
    }
}

impl Windows {
    /// A place under every limit, or under none.
    fn take(&self, limits: Vec<(Window, RateLimit)>) -> Result<Places, Reached> {
        let (mut places, mut reached) = (Places::default(), None);
        for (index, (window, limit)) in limits.into_iter().enumerate() {
            let mut ends = self.ends.entry(window.clone()).or_default();
            let now = self.origin.elapsed();
            match take_place(&mut ends, now, limit) {
                Ok(end) => places.0.push((window, end)),
                Err(free) => reached = reached.max(Some((free - now, index))),
            }
        }
        let Some(reached) = reached else { return Ok(places) };
        self.give_back(places);
        Err(reached)
    }

    fn give_back(&self, places: Places) {
        for (window, end) in places.0 {
            if let Some(mut ends) = self.ends.get_mut(&window)
                && let Ok(place) = ends.binary_search(&end)
            {
                ends.remove(place);
            }
        }
    }
}

/// When the place that is taken at `now` ends, or else when there will be one.
pub(super) fn take_place<T>(ends: &mut VecDeque<T>, now: T, limit: RateLimit) -> Result<T, T>
where
    T: Copy + Ord + Add<Duration, Output = T>,
{
    let past = ends.partition_point(|&end| end <= now);
    ends.drain(..past);
    if let Some(&first) = ends.front().filter(|_| ends.len() >= limit.calls as usize) {
        return Err(first);
    }
    let end = now + Duration::from_secs(limit.seconds.into());
    ends.push_back(end);
    Ok(end)
}

impl Counted {
    pub(super) fn of(actor: Actor, permit: Permit, per: Per) -> Self {
        let server = || permit.server().name.clone();
        match per {
            Per::Member => Self::Member(actor.member),
            Per::Token => Self::Token(actor.token),
            Per::Server => Self::Server(server()),
            Per::Action => Self::Action(server(), permit.definition().name.clone()),
        }
    }
}
