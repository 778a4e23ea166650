//! The one path of a tool call: authorize, check the selection, validate, apply the rules, record, send once.

mod continuation;
mod read;
mod record;
mod refusal;

use std::{pin::pin, sync::Arc};

use continuation::Binding;
pub use continuation::InputRequired;
pub use read::Read;
pub use refusal::Refusal;
use serde_json::value::RawValue;
use toolgate_events::{
    Actor, CorrelationId, Event, ProjectName, RequestId, Timestamp,
    activity::{CallDenied, CallStarted, Denial},
    control::ApprovalTerms,
    now,
};
use toolgate_projections::{
    Caller, Context, ControlView, Permit, Selection,
    activity::is_refusal_of_access,
    authorize,
    control::{Server, strictest},
};

use crate::{
    gateway::Gateway,
    rules::{Admission, Candidate, Stop},
    telemetry::Subject,
    upstream::CallOptions,
};

/// Something that a caller wants of an upstream. It takes one request, and one more for each demand for input.
pub trait Errand: Sync {
    /// One request, checked and recorded. It must run to its end: see [`crate::gateway::Work::to_the_end`].
    /// The `request_state` in `options` is that of an earlier [`InputRequired`].
    fn run(
        &self,
        request_id: RequestId,
        options: CallOptions<'_>,
    ) -> impl Future<Output = Result<Reply, Refusal>> + Send;

    /// Whether the rules still let the caller's input go to a request that is open.
    fn is_still_allowed(&self) -> bool;
}

/// What an upstream said.
pub enum Reply {
    /// Its result as it was sent, `isError` or not.
    Complete(Box<RawValue>),
    /// Its JSON-RPC error.
    Error(Box<RawValue>),
    InputRequired(InputRequired),
}

pub struct Call<'a> {
    pub gateway: &'a Gateway,
    pub actor: Actor,
    pub session: Option<&'a CorrelationId>,
    /// `server.tool`, as the caller typed it. It is never recorded as typed.
    pub action: &'a str,
    pub found: Found<'a>,
    pub arguments: &'a RawValue,
    pub idempotency_key: Option<&'a str>,
    /// An approval that the call needs whatever the rules say.
    pub approval: Option<ApprovalTerms>,
}

/// How the caller came by the action.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    /// It must be selected in this context. Without one, nothing is.
    BySearch(Option<&'a Context>),
    InListing,
}

impl Errand for Call<'_> {
    async fn run(&self, request_id: RequestId, options: CallOptions<'_>) -> Result<Reply, Refusal> {
        let gateway = self.gateway;
        let (view, time) = record::begin(gateway)?;
        let refuse = |reason, refusal| {
            self.deny(request_id, &view, reason);
            refusal
        };
        let (permit, selection) =
            self.permit(&view, time).map_err(|reason| refuse(reason, self.refusal(reason)))?;
        let valid = gateway.catalog.schemas.check(permit.definition(), self.arguments);
        valid.map_err(|fault| refuse(Denial::InvalidArguments, Refusal::invalid_arguments(fault)))?;

        let (rules, idempotency_key) = (view.rules_on(self.actor, permit), self.idempotency_key);
        let approval = strictest(rules.iter().filter_map(|rule| rule.approval()).chain(self.approval));
        let target =
            (self.action, permit.since(), approval.map(|terms| terms.second_person), idempotency_key);
        let binding = Binding { log: &gateway.log, actor: self.actor, target, arguments: self.arguments };
        let earlier = binding.earlier(options.request_state, refuse)?;
        let request_state = earlier.as_ref().and_then(|earlier| earlier.state.as_deref());

        if let (Found::BySearch(Some(context)), Some(selection)) = (self.found, selection) {
            gateway.contexts.keep_selected(self.actor, context.id, selection, permit).await;
        }
        let continues = earlier.as_ref().map(|earlier| earlier.request_id);
        let is_free = rules.is_empty() && approval.is_none() && idempotency_key.is_none();
        let admission = if is_free && continues.is_none() {
            Admission::default()
        } else {
            let (actor, arguments, rules) = (self.actor, self.arguments, &rules[..]);
            let call = Candidate {
                gateway,
                request_id,
                actor,
                permit,
                arguments,
                rules,
                approval,
                idempotency_key,
                continues,
            };
            // Boxed, so that a call with no rule does not carry the room for this.
            Box::pin(gateway.rules.admit(&call)).await.map_err(|stop| self.stop(request_id, &view, stop))?
        };
        tracing::debug!(%request_id, action = permit.action(), "call");
        let started = CallStarted {
            node: gateway.log.fleet().stamp(),
            request_id,
            server: permit.server().name.clone(),
            tool: permit.definition().name.clone(),
            definition: permit.definition().digest,
            revision: view.revision,
            project: permit.project().cloned(),
            session: self.session.cloned(),
            continues,
            rules: rules.iter().map(|rule| rule.set.rule.clone()).collect(),
            approval: admission.approval,
        };
        let subject = Subject {
            request_id,
            method: "tools/call",
            server: started.server.clone(),
            tool: Some(started.tool.clone()),
        };
        let watch = gateway.telemetry.watch(subject, options.trace_parent);
        let options = CallOptions { trace_parent: watch.trace_parent(), request_state, ..options };
        let send = async { Ok(gateway.catalog.route(permit).await?.call(self.arguments, options).await) };
        let reply = record::around(&binding, request_id, (started.into(), time), watch, pin!(send)).await;
        if reply.as_ref().is_err_and(Refusal::is_not_sent) {
            Box::pin(gateway.rules.not_sent(admission)).await;
        }
        reply
    }

    fn is_still_allowed(&self) -> bool {
        self.gateway.log.health().is_ok() && self.permit(&self.gateway.view(), now()).is_ok()
    }
}

impl Call<'_> {
    /// Records a refusal, with as much of the action's name as the rules know.
    pub fn deny(&self, request_id: RequestId, view: &ControlView, reason: Denial) {
        self.record_denial(request_id, view, reason, None);
    }

    pub fn stop(&self, request_id: RequestId, view: &ControlView, stop: Stop) -> Refusal {
        if let Some(reason) = stop.reason {
            self.record_denial(request_id, view, reason, Some(&stop));
        }
        *stop.refusal
    }

    fn record_denial(&self, request_id: RequestId, view: &ControlView, reason: Denial, stop: Option<&Stop>) {
        let (server, tool) = self.action.split_once('.').unwrap_or_default();
        // Its caller is shown the names beside such a reason, so they must be names that the caller may know.
        let is_known =
            is_refusal_of_access(reason) || authorize(view, self.actor.token, self.action, now()).is_ok();
        let server = view.servers.get(server).filter(|_| is_known);
        let denied = CallDenied {
            request_id,
            reason,
            revision: view.revision,
            server: server.map(|server| server.name.clone()),
            tool: server.and_then(|server| server.known_name(tool)).cloned(),
            project: project_of(view, self.actor, server),
            session: self.session.cloned(),
            rule: stop.and_then(|stop| stop.rule.clone()),
            approval: stop.and_then(|stop| stop.approval),
        };
        self.gateway.telemetry.denied(denied.server.as_ref());
        self.gateway.log.emit(&Event::new(Some(self.actor), denied));
    }

    fn permit<'v>(
        &self,
        view: &'v ControlView,
        time: Timestamp,
    ) -> Result<(Permit<'v>, Option<Selection>), Denial> {
        let permit = authorize(view, self.actor.token, self.action, time)?;
        match self.found {
            Found::BySearch(context) => {
                Ok((permit, Some(context.ok_or(Denial::NotSelected)?.selection(permit, time)?)))
            }
            Found::InListing => Ok((permit, None)),
        }
    }

    fn refusal(&self, reason: Denial) -> Refusal {
        match (reason, self.found) {
            (Denial::AccountMissing, _) => Refusal::connect_required(),
            (_, Found::BySearch(Some(_))) => Refusal::search_required(),
            (_, Found::BySearch(None)) => Refusal::context_required(),
            (_, Found::InListing) => Refusal::not_listed(),
        }
    }
}

/// The project that a refusal is recorded under.
fn project_of(view: &ControlView, actor: Actor, server: Option<&Arc<Server>>) -> Option<ProjectName> {
    // Also for a token that no longer works, or other projects' people would be shown the refusal.
    let reached =
        || Caller { member: view.members.get(&actor.member)?, project: None }.project_at(server?).ok()?;
    let of_token = view.tokens.get(&actor.token).and_then(|token| token.issued.project.as_ref());
    of_token.or_else(reached).cloned()
}
