//! The one path of a tool call: authorize, check the selection, validate, record, send once, record the outcome.

mod refusal;

pub use refusal::Refusal;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, time::Instant};
use toolgate_events::{
    ActivityEvent, Actor, CorrelationId, Event, RequestId, Revision, Timestamp,
    activity::{CallDenied, CallFinished, CallStarted, Cause, Denial, Outcome},
    control::TokenKind,
    now,
};
use toolgate_projections::{Caller, Context, ControlView, Permit, authorize};

use crate::{
    gateway::Gateway,
    log::LogError,
    upstream::{CallOptions, Progress},
};

/// One attempt to call an action. It must run to its end: see [`crate::gateway::Work::to_the_end`].
pub struct Call<'a> {
    pub gateway: &'a Gateway,
    pub request_id: RequestId,
    pub actor: Actor,
    pub session: Option<&'a CorrelationId>,
    /// `server.tool`, as the caller typed it. It is never recorded as typed.
    pub action: &'a str,
}

impl Call<'_> {
    /// The upstream's result as it was sent, `isError` or not.
    pub async fn execute(
        &self,
        context: &Context,
        arguments: &RawValue,
        progress: Option<mpsc::Sender<Progress>>,
    ) -> Result<Box<RawValue>, Refusal> {
        let gateway = self.gateway;
        gateway.log.health().map_err(Refusal::not_sent)?;
        let (view, time) = (gateway.view(), now());
        let (permit, selection) = authorize(&view, self.actor.token, self.action, time)
            .and_then(|permit| Ok((permit, context.selection(permit, time)?)))
            .map_err(|reason| {
                self.deny(&view, reason);
                match reason {
                    Denial::AccountMissing => Refusal::connect_required(),
                    _ => Refusal::search_required(),
                }
            })?;
        gateway.catalog.schemas.check(permit.definition(), arguments).map_err(|fault| {
            self.deny(&view, Denial::InvalidArguments);
            Refusal::invalid_arguments(fault)
        })?;
        gateway.contexts.keep_selected(self.actor, context.id, selection, permit).await;
        self.send(permit, view.revision, time, arguments, progress).await
    }

    /// Records a refusal, with as much of the action's name as the rules know.
    pub fn deny(&self, view: &ControlView, reason: Denial) {
        let (server, tool) = self.action.split_once('.').unwrap_or_default();
        let server = view.servers.get(server);
        let reached = || {
            Caller::holding(view, self.actor.token, TokenKind::Mcp, now())
                .ok()?
                .reach(server?)
                .ok()?
                .project()
        };
        let of_token = view.tokens.get(&self.actor.token).and_then(|token| token.issued.project.as_ref());
        self.emit(CallDenied {
            request_id: self.request_id,
            reason,
            revision: view.revision,
            server: server.map(|server| server.name.clone()),
            tool: server.and_then(|server| server.known_name(tool)).cloned(),
            project: of_token.or_else(reached).cloned(),
            session: self.session.cloned(),
        });
    }

    async fn send(
        &self,
        permit: Permit<'_>,
        revision: Revision,
        time: Timestamp,
        arguments: &RawValue,
        progress: Option<mpsc::Sender<Progress>>,
    ) -> Result<Box<RawValue>, Refusal> {
        let began = Instant::now();
        let finish = |outcome, cause| {
            let duration_ms = u64::try_from(began.elapsed().as_millis()).ok();
            tracing::debug!(request_id = %self.request_id, action = permit.action(), ?outcome, ?cause, duration_ms, "call");
            self.emit(CallFinished { request_id: self.request_id, outcome, cause, duration_ms });
        };
        let started = CallStarted {
            request_id: self.request_id,
            server: permit.server().name.clone(),
            tool: permit.definition().name.clone(),
            definition: permit.definition().digest,
            revision,
            project: permit.project().cloned(),
            session: self.session.cloned(),
            continues: None,
        };
        // It bears the time of the decision, so that a replay judges the token's expiry as we did.
        let started = Event { time, ..Event::new(Some(self.actor), started) };
        self.gateway.log.append_durably(&started).await.map_err(|error| {
            if !matches!(error, LogError::Unavailable(_)) {
                finish(Outcome::NotSent, Some(Cause::LogUnavailable));
            }
            Refusal::not_sent("the gateway could not record the call")
        })?;
        let route = self.gateway.catalog.route(permit).await.map_err(|error| {
            finish(Outcome::NotSent, Some(Cause::Unreachable));
            Refusal::not_sent(error)
        })?;
        let answer = route.call(arguments, CallOptions { progress, ..CallOptions::default() }).await;
        match &answer {
            Ok(result) if result.is_error => finish(Outcome::Error, Some(Cause::ToolError)),
            Ok(_) => finish(Outcome::Ok, None),
            Err(error) => finish(error.outcome(), Some(error.cause())),
        }
        Ok(answer?.result)
    }

    fn emit(&self, data: impl Into<ActivityEvent>) {
        self.gateway.log.emit(&Event::new(Some(self.actor), data));
    }
}
