//! The rules on calls, and which of them a call must satisfy.

use std::sync::Arc;

use toolgate_events::{
    Actor, Revision, SecretId,
    control::{ApprovalTerms, Demand, RuleSet},
};

use super::ControlView;
use crate::Permit;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub set: RuleSet,
    pub revision: Revision,
}

impl Rule {
    /// The vault entry of an argument rule.
    pub fn condition(&self) -> Option<SecretId> {
        if let Demand::Arguments(id) = self.set.demand { Some(id) } else { None }
    }

    pub fn approval(&self) -> Option<ApprovalTerms> {
        if let Demand::Approval(terms) = self.set.demand { Some(terms) } else { None }
    }
}

impl ControlView {
    /// The rules that apply to a call, by name.
    pub fn rules_on(&self, actor: Actor, permit: Permit) -> Vec<&Rule> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let applies = |RuleSet { server, tool, member, token, .. }: &RuleSet| {
            server.as_ref().is_none_or(|server| *server == permit.server().name)
                && tool.as_ref().is_none_or(|tool| *tool == permit.definition().name)
                && member.is_none_or(|member| member == actor.member)
                && token.is_none_or(|token| token == actor.token)
        };
        self.rules.values().map(Arc::as_ref).filter(|rule| applies(&rule.set)).collect()
    }

    /// Returns the vault entry that only the replaced rule needed.
    pub(super) fn set_rule(&mut self, set: RuleSet) -> Option<SecretId> {
        let rule = Rule { set, revision: self.revision };
        let kept = rule.condition();
        self.rules.insert(rule.set.rule.clone(), rule.into())?.condition().filter(|&id| Some(id) != kept)
    }

    /// Returns their vault entries.
    pub(super) fn remove_rules(&mut self, matches: impl Fn(&RuleSet) -> bool) -> Vec<SecretId> {
        let ended: Vec<_> = self.rules.values().filter(|rule| matches(&rule.set)).cloned().collect();
        ended.iter().filter_map(|rule| self.rules.remove(&rule.set.rule)?.condition()).collect()
    }
}

/// The strictest terms among several, since one approval serves them all.
pub fn strictest(terms: impl IntoIterator<Item = ApprovalTerms>) -> Option<ApprovalTerms> {
    terms.into_iter().reduce(|one, other| ApprovalTerms {
        second_person: one.second_person || other.second_person,
        seconds: one.seconds.min(other.seconds),
    })
}
