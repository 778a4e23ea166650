//! The path of a read of a resource or a prompt: authorize, record, send once, record the outcome.

use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use toolgate_events::{
    Actor, CorrelationId, Event, RequestId, Timestamp,
    activity::{Denial, ReadDenied, ReadKind, ReadStarted},
    now,
};
use toolgate_projections::{ControlView, ReadPermit, authorize_read};

use super::{Errand, Refusal, Reply, continuation::Binding, project_of, record};
use crate::{gateway::Gateway, telemetry::Subject, upstream::CallOptions};

pub struct Read<'a> {
    pub gateway: &'a Gateway,
    pub actor: Actor,
    pub session: Option<&'a CorrelationId>,
    /// As the caller typed it. It is never recorded as typed.
    pub server: &'a str,
    pub kind: ReadKind,
    pub method: &'static str,
    pub params: &'a RawValue,
    /// The part of `params` that a continuation may not change.
    pub subject: &'a RawValue,
}

impl Errand for Read<'_> {
    async fn run(&self, request_id: RequestId, options: CallOptions<'_>) -> Result<Reply, Refusal> {
        let gateway = self.gateway;
        let (view, time) = record::begin(gateway)?;
        let refuse = |reason, refusal| {
            self.deny(request_id, &view, reason);
            refusal
        };
        let permit = self.permit(&view, time).map_err(|reason| refuse(reason, Refusal::of_read(reason)))?;
        let server = permit.reach().server();
        let account = permit.reach().account().map(|account| account.connected);
        let target = (self.method, server.config.connection, account);
        let binding = Binding { log: &gateway.log, actor: self.actor, target, arguments: self.subject };
        let earlier = binding.earlier(options.request_state, refuse)?;
        let started = ReadStarted {
            node: self.gateway.log.fleet().stamp(),
            request_id,
            kind: self.kind,
            server: server.name.clone(),
            revision: view.revision,
            project: permit.reach().project().cloned(),
            session: self.session.cloned(),
            continues: earlier.as_ref().map(|earlier| earlier.request_id),
        };
        let subject = Subject { request_id, method: self.method, server: started.server.clone(), tool: None };
        let watch = gateway.telemetry.watch(subject, options.trace_parent);
        let options = CallOptions {
            trace_parent: watch.trace_parent(),
            request_state: earlier.as_ref().and_then(|earlier| earlier.state.as_deref()),
            ..options
        };
        let send = gateway.catalog.read(permit, self.method, self.params, options);
        record::around(&binding, request_id, (started.into(), time), watch, std::pin::pin!(send)).await
    }

    fn is_still_allowed(&self) -> bool {
        self.gateway.log.health().is_ok() && self.permit(&self.gateway.view(), now()).is_ok()
    }
}

impl Read<'_> {
    /// A listing or a completion. It takes the same permit as a read, and is not recorded.
    pub async fn browse(&self, cancel: &CancellationToken) -> Result<Reply, Refusal> {
        self.gateway.log.health().map_err(Refusal::not_sent)?;
        let view = self.gateway.view();
        let permit = self.permit(&view, now()).map_err(Refusal::of_read)?;
        let options = CallOptions { cancel: Some(cancel), ..CallOptions::default() };
        let sent = self.gateway.catalog.read(permit, self.method, self.params, options).await;
        record::reply(sent, |_| Err(Refusal::input_required()))
    }

    pub fn deny(&self, request_id: RequestId, view: &ControlView, reason: Denial) {
        let server = view.servers.get(self.server);
        let denied = ReadDenied {
            request_id,
            kind: self.kind,
            reason,
            revision: view.revision,
            server: server.map(|server| server.name.clone()),
            project: project_of(view, self.actor, server),
            session: self.session.cloned(),
        };
        self.gateway.telemetry.denied(denied.server.as_ref());
        self.gateway.log.emit(&Event::new(Some(self.actor), denied));
    }

    fn permit<'v>(&self, view: &'v ControlView, time: Timestamp) -> Result<ReadPermit<'v>, Denial> {
        authorize_read(view, self.actor.token, self.server, self.kind, time)
    }
}
