//! Tries a new or changed rule on calls that have passed, as far as the log can tell.

use std::collections::{HashMap, HashSet, VecDeque};

use toolgate_events::{
    ActivityEvent, ApprovalId, Event, Timestamp,
    activity::Denial,
    control::{ApprovalTerms, Demand},
};
use toolgate_projections::{ControlView, authorize};

use super::rates::{Counted, Window, take_place};

pub struct Trial<'a> {
    before: &'a ControlView,
    after: &'a ControlView,
    windows: HashMap<Window, VecDeque<Timestamp>>,
    /// Concurrent calls can be logged out of order, and a window's clock must not run back.
    clock: Timestamp,
    decided_by_caller: HashSet<ApprovalId>,
    /// The calls that a condition applies to. It cannot be tried, since the log holds no arguments.
    pub untried: u64,
}

impl<'a> Trial<'a> {
    pub fn new(before: &'a ControlView, after: &'a ControlView) -> Self {
        let (windows, decided_by_caller) = Default::default();
        Self { before, after, windows, clock: Timestamp::MIN_UTC, decided_by_caller, untried: 0 }
    }

    /// Takes each event once, in the order of the log. Returns why the rule would have stopped its call.
    pub fn denial(&mut self, event: &Event<ActivityEvent>) -> Option<Denial> {
        let (actor, after) = (event.actor?, self.after);
        let call = match &event.data {
            ActivityEvent::CallStarted(call) => call,
            ActivityEvent::ApprovalDecided(decided) if decided.caller.member == actor.member => {
                self.decided_by_caller.insert(decided.approval);
                return None;
            }
            _ => return None,
        };
        let permit =
            authorize(after, actor.token, &format!("{}.{}", call.server, call.tool), event.time).ok()?;
        let mut rules = after.rules_on(actor, permit).into_iter();
        let rule =
            rules.find(|rule| self.before.rules.get(&rule.set.rule).is_none_or(|old| **old != **rule))?;
        match rule.set.demand {
            Demand::RateLimit(limit) => {
                self.clock = self.clock.max(event.time);
                let ends = self.windows.entry((rule.revision, Counted::of(actor, permit, limit.per)));
                take_place(ends.or_default(), self.clock, limit).err().map(|_| Denial::RateLimited)
            }
            Demand::Approval(ApprovalTerms { second_person, .. }) => {
                let serves = |approval| !second_person || !self.decided_by_caller.contains(&approval);
                let passes = call.continues.is_some() || call.approval.is_some_and(serves);
                (!passes).then_some(Denial::ApprovalRequired)
            }
            Demand::Arguments(_) => {
                self.untried += 1;
                None
            }
        }
    }
}
