//! Commands on the rules on calls.

use std::sync::Arc;

use toolgate_events::{
    RuleName,
    control::{Demand, MAX_APPROVAL_SECONDS, RuleRemoved, RuleSet, TokenKind},
};
use toolgate_projections::{ControlView, control::Rule};

use super::{Command, CommandError, Committed, check_line, invalid};
use crate::rules::{RuleSpec, condition};

const MAX_CALLS: u32 = 1_000_000;
const MAX_WINDOW_SECONDS: u32 = 24 * 60 * 60;

impl Command {
    pub async fn set_rule(mut self, name: &RuleName, spec: RuleSpec) -> Committed {
        let (before, precondition) = (self.preview()?.rules.get(name).cloned(), self.precondition);
        let RuleSpec { server, tool, member, token, rate_limit, arguments, approval } = spec;
        let demand = match (rate_limit, arguments, approval) {
            (Some(limit), None, None) => {
                check_range("rate_limit.calls", limit.calls, MAX_CALLS)?;
                check_range("rate_limit.seconds", limit.seconds, MAX_WINDOW_SECONDS)?;
                Demand::RateLimit(limit)
            }
            (None, Some(arguments), None) => {
                arguments.message.iter().try_for_each(|text| check_line("arguments.message", text))?;
                let compiled = condition::compile(arguments.condition.clone()).await;
                compiled.map_err(|why| CommandError::Invalid(format!("arguments.condition: {why}")))?;
                if let Some(id) = before.as_ref().and_then(|rule| rule.condition()) {
                    self.reusable.push((id, self.recall(id).await?));
                }
                Demand::Arguments(self.stage(&arguments).await?)
            }
            (None, None, Some(terms)) => {
                check_range("approval.seconds", terms.seconds, MAX_APPROVAL_SECONDS)?;
                Demand::Approval(terms)
            }
            _ => return Err(invalid("a rule takes exactly one of rate_limit, arguments and approval")),
        };
        let set = RuleSet { rule: name.clone(), server, tool, member, token, demand };
        self.commit(|view| {
            // Another change may have released the vault entry that was reused.
            if view.rules.get(name) != before.as_ref() {
                return Err(CommandError::Raced);
            }
            precondition.check(view, before.as_ref().map_or(view.revision, |rule| rule.revision))?;
            if before.as_ref().is_some_and(|rule| rule.set == set) {
                return Ok(None);
            }
            check_reach(view, &set).map(|()| Some(set.clone().into()))
        })
        .await
    }

    pub async fn remove_rule(self, name: &str) -> Committed {
        let precondition = self.precondition;
        self.commit(|view| {
            let rule = find(view, name)?;
            precondition.check(view, rule.revision)?;
            Ok(Some(RuleRemoved { rule: rule.set.rule.clone() }.into()))
        })
        .await
    }
}

pub fn find<'a>(view: &'a ControlView, name: &str) -> Result<&'a Arc<Rule>, CommandError> {
    view.rules.get(name).ok_or(CommandError::NotFound("rule"))
}

/// A mistyped name would make a rule that guards nothing.
fn check_reach(view: &ControlView, set: &RuleSet) -> Result<(), CommandError> {
    let missing = || invalid("server: there is no such server");
    let server = set.server.as_ref().map(|name| view.servers.get(name).ok_or_else(missing)).transpose()?;
    if let Some(tool) = &set.tool {
        let server = server.ok_or_else(|| invalid("tool: give its server too"))?;
        if !server.is_personal() && !server.tools.is_empty() && server.known_name(tool).is_none() {
            return Err(invalid("tool: the server lists no such tool"));
        }
    }
    if set.member.is_some_and(|member| !view.members.contains_key(&member)) {
        return Err(invalid("member: there is no such member"));
    }
    let is_callers = |id| {
        view.tokens.get(&id).is_some_and(|token| {
            !token.revoked
                && token.issued.kind == TokenKind::Mcp
                && set.member.is_none_or(|member| member == token.issued.member)
        })
    };
    if set.token.is_none_or(is_callers) { Ok(()) } else { Err(invalid("token: there is no such MCP token")) }
}

fn check_range(field: &str, value: u32, most: u32) -> Result<(), CommandError> {
    if (1..=most).contains(&value) { Ok(()) } else { Err(invalid(&format!("{field}: expected 1 to {most}"))) }
}
