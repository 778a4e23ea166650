//! Checks that a call cites the rules that applied to it, and used a granted approval where it needed one.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use toolgate_events::{
    ActivityEvent, Actor, ApprovalId, Event, MemberId, RequestId, Timestamp,
    activity::{ApprovalDecided, CallStarted},
    control::{MAX_APPROVAL_SECONDS, Permission, TokenKind},
};
use toolgate_projections::{ControlView, authorize, control::strictest};

use super::{report::Kind, rules::Rules};

/// Longer than an approval, or a call's wait for input, can last.
const MEMORY: TimeDelta = TimeDelta::seconds(MAX_APPROVAL_SECONDS as i64 + 3600);

/// Ids sort by time, so the first of each map is the first to be forgotten.
#[derive(Default)]
pub struct CallRules {
    grants: BTreeMap<ApprovalId, Grant>,
    /// Approved calls and their continuations, which further ones may continue.
    approved: BTreeMap<RequestId, (Actor, Timestamp)>,
    /// Before this time, what a call rests on may lie ahead of the export's first event.
    blind_until: Option<Timestamp>,
}

struct Grant {
    terms: ApprovalDecided,
    by: MemberId,
    used_by: Option<RequestId>,
}

impl CallRules {
    /// Takes every activity event, in order.
    pub fn observe(
        &mut self,
        sequence: u64,
        event: &Event<ActivityEvent>,
        rules: &mut Rules,
    ) -> Result<(), (Kind, String)> {
        self.blind_until.get_or_insert(if sequence == 1 { Timestamp::MIN_UTC } else { event.time + MEMORY });
        while self.grants.first_key_value().is_some_and(|(_, old)| old.terms.expires_at + MEMORY < event.time)
        {
            self.grants.pop_first();
        }
        while self.approved.first_key_value().is_some_and(|(_, (_, time))| *time + MEMORY < event.time) {
            self.approved.pop_first();
        }
        let ActivityEvent::ApprovalDecided(terms) = &event.data else { return Ok(()) };
        let person = event.actor.and_then(|actor| rules.at(terms.revision)?.0.members.get(&actor.member));
        let Some(person) =
            person.filter(|person| person.id == terms.caller.member || person.has(Permission::Admin))
        else {
            let why =
                format!("approval {}: it was decided by neither its caller nor an admin", terms.approval);
            return Err((Kind::Misjudged, why));
        };
        if terms.granted {
            let grant = Grant { terms: terms.clone(), by: person.id, used_by: None };
            self.grants.entry(terms.approval).or_insert(grant);
        }
        Ok(())
    }

    /// `view` is the event's own revision.
    pub fn check(
        &mut self,
        event: &Event<ActivityEvent>,
        view: &ControlView,
    ) -> Result<(), (Kind, &'static str)> {
        let (ActivityEvent::CallStarted(call), Some(actor)) = (&event.data, event.actor) else {
            return Ok(());
        };
        let is_browser =
            view.tokens.get(&actor.token).is_some_and(|token| token.issued.kind == TokenKind::Browser);
        if is_browser && call.approval.is_none() {
            return Err((Kind::Misjudged, "it passed from a browser without an approval"));
        }
        if view.rules.is_empty() && call.rules.is_empty() && call.approval.is_none() {
            return Ok(());
        }
        let permit = authorize(view, actor.token, &format!("{}.{}", call.server, call.tool), event.time);
        let due = permit.map(|permit| view.rules_on(actor, permit)).unwrap_or_default();
        if !due.iter().map(|rule| &rule.set.rule).eq(&call.rules) {
            return Err((Kind::Misjudged, "it does not cite the rules on calls that applied"));
        }
        let terms = strictest(due.iter().filter_map(|rule| rule.approval()));
        let kind = if self.blind_until.is_some_and(|end| event.time < end) {
            Kind::Unverifiable
        } else {
            Kind::Misjudged
        };
        let missing = (kind, "no earlier event grants its approval");
        match (call.approval, call.continues) {
            (None, _) if terms.is_none() => return Ok(()),
            (None, None) => return Err((Kind::Misjudged, "it passed without an approval")),
            (None, Some(earlier)) => {
                self.approved.get(&earlier).filter(|(caller, _)| *caller == actor).ok_or(missing)?;
            }
            (Some(id), _) => {
                let second_person = terms.is_some_and(|terms| terms.second_person);
                let used =
                    self.grants.get_mut(&id).ok_or(missing)?.spend(call, actor, event.time, second_person);
                used.map_err(|why| (Kind::Misjudged, why))?;
            }
        }
        self.approved.insert(call.request_id, (actor, event.time));
        Ok(())
    }
}

impl Grant {
    fn spend(
        &mut self,
        call: &CallStarted,
        actor: Actor,
        time: Timestamp,
        second_person: bool,
    ) -> Result<(), &'static str> {
        let terms = &self.terms;
        if (terms.caller, &terms.server, terms.definition) != (actor, &call.server, call.definition) {
            Err("its approval is for another caller or definition")
        } else if terms.expires_at <= time {
            Err("its approval had expired")
        } else if second_person && self.by == actor.member {
            Err("its approval needed a second person")
        } else if *self.used_by.get_or_insert(call.request_id) != call.request_id {
            Err("its approval was used before")
        } else {
            Ok(())
        }
    }
}
