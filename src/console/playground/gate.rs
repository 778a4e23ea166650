//! Every action takes the one call path, with an approval demanded whatever the rules say.

use serde_json::value::RawValue;
use toolgate_events::{ApprovalId, RequestId, control::ApprovalTerms};

use super::{
    outcome::Outcome,
    thread::{Entry, Thread},
};
use crate::{
    browser::Session,
    calls::{Call, Errand, Found, Refusal, Reply},
    http::Problem,
    json,
    rules::approvals::{Approval, ApprovalError, Status, legible},
    upstream::CallOptions,
};

pub struct Proposal {
    pub action: String,
    arguments: Box<RawValue>,
    idempotency_key: Option<String>,
}

pub struct Waiting {
    pub proposal: Proposal,
    pub approval: ApprovalId,
}

impl Proposal {
    pub fn new(action: String, arguments: &RawValue, idempotency_key: Option<String>) -> Self {
        Self { action, arguments: json::minify(arguments), idempotency_key }
    }

    pub fn shown(&self) -> String {
        legible(&json::indent(&self.arguments))
    }
}

impl Thread {
    /// Leaves the action waiting, or else records why it cannot run.
    pub async fn propose(&mut self, session: &Session, proposal: Proposal) -> Result<(), Problem> {
        match unspent(session, &proposal).await? {
            Some(approval) => self.waiting = Some(Waiting { proposal, approval }),
            None => self.attempt(session, proposal).await,
        }
        Ok(())
    }

    /// Does nothing unless `id` is what this thread waits for.
    pub async fn decide(&mut self, session: &Session, id: ApprovalId, granted: bool) -> Result<(), Problem> {
        if self.waiting.as_ref().is_none_or(|waiting| waiting.approval != id) {
            return Ok(());
        }
        let approvals = &session.gateway.rules.approvals;
        let status = match approvals.decide(session.actor, id, granted).await {
            Ok(approval) => approval.status,
            Err(ApprovalError::OwnCall) => return Ok(()),
            Err(ApprovalError::Log(error)) => return Err(error.into()),
            Err(_) => standing(session, id).await?.map_or(Status::Expired, |found| found.status),
        };
        let is_refused = status == Status::Rejected || !granted;
        let rejection = if is_refused { approvals.take_rejection(id).await? } else { None };
        let Some(Waiting { proposal, .. }) = self.waiting.take() else { return Ok(()) };
        match status {
            Status::Approved if granted => self.attempt(session, proposal).await,
            Status::Approved | Status::Rejected => {
                if let Some(stop) = rejection {
                    let call = self.call(session, &proposal, Found::InListing);
                    call.stop(RequestId::generate(), &session.gateway.view(), stop);
                }
                let why = "A person rejected this action. Nothing was sent.";
                self.close(proposal, Outcome::stopped(("", "Rejected"), why));
            }
            _ => self.close(proposal, Outcome::not_sent(format_args!("Its approval is {status} already."))),
        }
        Ok(())
    }

    async fn attempt(&mut self, session: &Session, proposal: Proposal) {
        let reply = self.run(session, &proposal).await;
        match reply.as_ref().err().and_then(Refusal::awaited) {
            Some(approval) => self.waiting = Some(Waiting { proposal, approval }),
            None => self.close(proposal, Outcome::of(reply)),
        }
    }

    async fn run(&self, session: &Session, proposal: &Proposal) -> Result<Reply, Refusal> {
        let Session { gateway, actor, .. } = session;
        let _seat =
            gateway.capacity.try_acquire().map_err(|_| Refusal::not_sent("the gateway is overloaded"))?;
        let context = gateway.contexts.enter(*actor, self.context).await;
        let found = if self.chat.is_some() { Found::BySearch(context.as_ref()) } else { Found::InListing };
        self.call(session, proposal, found).run(RequestId::generate(), CallOptions::default()).await
    }

    fn call<'a>(&'a self, session: &'a Session, proposal: &'a Proposal, found: Found<'a>) -> Call<'a> {
        Call {
            gateway: &session.gateway,
            actor: session.actor,
            session: Some(&self.session),
            action: &proposal.action,
            found,
            arguments: &proposal.arguments,
            idempotency_key: proposal.idempotency_key.as_deref(),
            approval: Some(ApprovalTerms::default()),
        }
    }

    fn close(&mut self, proposal: Proposal, outcome: Outcome) {
        self.record(Entry::Step {
            arguments: proposal.shown(),
            name: proposal.action,
            is_action: true,
            outcome,
        });
    }
}

/// An approval of this action that was granted elsewhere and never used. A call could spend it without asking here.
async fn unspent(session: &Session, proposal: &Proposal) -> Result<Option<ApprovalId>, Problem> {
    let approvals = session.gateway.rules.approvals.list(session.actor).await?;
    let found = approvals.into_iter().find(|approval| {
        approval.status == Status::Approved
            && approval.caller == session.actor
            && proposal.action.split_once('.') == Some((&*approval.server, &*approval.tool))
    });
    Ok(found.map(|approval| approval.id))
}

/// `None` once the gateway has forgotten it.
pub async fn standing(session: &Session, id: ApprovalId) -> Result<Option<Approval>, Problem> {
    match session.gateway.rules.approvals.show(session.actor, id).await {
        Ok((approval, _)) => Ok(Some(approval)),
        Err(ApprovalError::NotFound) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
