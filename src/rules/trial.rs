//! Tries a new or changed rule on calls that have passed, as far as the log can tell.

use std::collections::{HashMap, HashSet, VecDeque};

use toolgate_events::{
    ActivityEvent, Actor, ApprovalId, Event, Timestamp,
    activity::{CallDenied, Denial},
    control::{ApprovalTerms, Demand, TokenKind},
};
use toolgate_projections::{Caller, ControlView, authorize, control::Rule};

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
    /// The refusals that came from a rule which is removed.
    pub lifted: u64,
}

impl<'a> Trial<'a> {
    pub fn new(before: &'a ControlView, after: &'a ControlView) -> Self {
        let (windows, decided_by_caller) = Default::default();
        Self { before, after, windows, clock: Timestamp::MIN_UTC, decided_by_caller, untried: 0, lifted: 0 }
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
            ActivityEvent::CallDenied(denied) => {
                self.lifted += u64::from(self.is_lifted(actor, denied, event.time) == Some(true));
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

    fn is_lifted(&self, actor: Actor, denied: &CallDenied, time: Timestamp) -> Option<bool> {
        let is_removed =
            |rule: &Rule| rule.revision <= denied.revision && !self.after.rules.contains_key(&rule.set.rule);
        if let Some(name) = &denied.rule {
            return Some(is_removed(self.before.rules.get(name)?));
        }
        // The Playground asks for an approval whatever the rules say.
        Caller::holding(self.before, actor.token, TokenKind::Mcp, time).ok().and(denied.approval)?;
        let action = format!("{}.{}", denied.server.as_ref()?, denied.tool.as_ref()?);
        let mut asking =
            self.before.rules_on(actor, authorize(self.before, actor.token, &action, time).ok()?);
        asking.retain(|rule| rule.approval().is_some());
        Some(!asking.is_empty() && asking.into_iter().all(is_removed))
    }
}
