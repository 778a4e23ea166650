//! Rate limits: an exact sliding window for each rule and each thing that it counts, in this gateway's memory.

use std::{collections::VecDeque, ops::Add, time::Duration};

use dashmap::DashMap;
use tokio::time::Instant;
use toolgate_events::{
    Actor, MemberId, Revision, ServerName, TokenId, ToolName,
    activity::Denial,
    control::{Demand, Per, RateLimit},
};
use toolgate_projections::Permit;

use super::{Candidate, Stop};

/// When each counted call leaves its window, soonest first.
#[derive(Default)]
pub struct Rates(DashMap<Window, VecDeque<Instant>>);

/// Under the rule's revision, so that a changed rule counts afresh.
pub(super) type Window = (Revision, Counted);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Counted {
    Member(MemberId),
    Token(TokenId),
    Server(ServerName),
    Action(ServerName, ToolName),
}

/// A call's places in its windows, which it gives back unless they are kept.
pub struct Places<'a> {
    rates: &'a Rates,
    taken: Vec<(Window, Instant)>,
}

impl Rates {
    /// If several limits are reached, the refusal is that of the longest wait.
    pub fn reserve(&self, call: &Candidate) -> Result<Places<'_>, Stop> {
        let (mut places, mut reached) = (Places { rates: self, taken: Vec::new() }, Vec::new());
        for rule in call.rules {
            let Demand::RateLimit(limit) = rule.set.demand else { continue };
            let window = (rule.revision, Counted::of(call.actor, call.permit, limit.per));
            match self.take(window.clone(), limit) {
                Ok(end) => places.taken.push((window, end)),
                Err(wait) => reached.push((wait, limit, &rule.set.rule)),
            }
        }
        let Some((wait, RateLimit { calls, seconds, .. }, rule)) =
            reached.into_iter().max_by_key(|(wait, ..)| *wait)
        else {
            return Ok(places);
        };
        let wait = wait.as_secs_f64().ceil();
        let message = format!(
            "The rule {rule} limits calls to {calls} in {seconds} s. Nothing was sent. Try again in {wait} s."
        );
        Err(Stop::new(Denial::RateLimited, "rate_limited", message).by(rule))
    }

    pub fn forget_idle(&self) {
        let now = Instant::now();
        self.0.retain(|_, ends| ends.back().is_some_and(|&end| end > now));
    }

    /// When the place ends, or else how long until there is one.
    fn take(&self, window: Window, limit: RateLimit) -> Result<Instant, Duration> {
        let mut ends = self.0.entry(window).or_default();
        let now = Instant::now();
        take_place(&mut ends, now, limit).map_err(|free| free - now)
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

impl Places<'_> {
    pub fn keep(mut self) {
        self.taken.clear();
    }
}

impl Drop for Places<'_> {
    fn drop(&mut self) {
        for (window, end) in &self.taken {
            if let Some(mut ends) = self.rates.0.get_mut(window)
                && let Ok(place) = ends.binary_search(end)
            {
                ends.remove(place);
            }
        }
    }
}
