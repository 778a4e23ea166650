//! Approvals, as a call meets them: it asks for one, waits for it, and uses it up.

use std::time::Duration;

use toolgate_events::{ApprovalId, Digest, activity::Denial, control::ApprovalTerms, now};

use super::{Approval, Approvals, Status, book::Record, link};
use crate::{
    json,
    log::LogError,
    rules::{ATTEMPTS, Candidate, Stop, contended},
};

const MAX_PENDING_PER_MEMBER: usize = 20;
const MAX_ARGUMENT_BYTES: usize = 256 << 10;

impl Approvals {
    /// Uses up the call's approval, or else stops the call with what became of it.
    pub(in crate::rules) async fn use_or_request(
        &self,
        call: &Candidate<'_>,
        terms: ApprovalTerms,
    ) -> Result<ApprovalId, Stop> {
        let arguments = json::minify(call.arguments);
        if arguments.get().len() > MAX_ARGUMENT_BYTES {
            let message = format!(
                "This action needs approval, which takes arguments of at most {MAX_ARGUMENT_BYTES} bytes. Nothing was sent."
            );
            return Err(Stop::new(Denial::InvalidArguments, "invalid_arguments", message));
        }
        let (permit, second_person) = (call.permit, terms.second_person);
        // `since` moves with the server's address and credentials, and with the member's account.
        let target = (permit.action(), permit.definition().digest, permit.since());
        let fingerprint = Some(Digest::of(json::raw(&(call.actor, target, second_person, &arguments)).get()));
        for _ in 0..ATTEMPTS {
            let (mut book, view) = (self.current().await?, self.log.control().view());
            let live = || book.records.values().filter(|record| !record.approval.has_lapsed(&view));
            let Some(mut approval) = live()
                .rfind(|record| record.fingerprint == fingerprint)
                .map(|record| record.approval.clone())
            else {
                let is_waiting = |approval: &Approval| {
                    approval.status == Status::Pending && approval.caller.member == call.actor.member
                };
                if live().filter(|record| is_waiting(&record.approval)).count() >= MAX_PENDING_PER_MEMBER {
                    return Err(too_many());
                }
                let approval = request(call, terms);
                if book
                    .append(Record { approval: approval.clone(), fingerprint }, Some(arguments.get()))
                    .await?
                {
                    return Err(required(call, &approval));
                }
                continue;
            };
            let id = approval.id;
            let answer = match approval.status {
                Status::Pending => return Err(required(call, &approval)),
                Status::Approved => {
                    approval.status = Status::Used;
                    Some(Ok(id))
                }
                Status::Rejected => Some(Err(rejected(id))),
                Status::Used | Status::Expired => None,
            };
            if book.append(Record { approval, fingerprint: None }, None).await?
                && let Some(answer) = answer
            {
                return answer;
            }
        }
        Err(contended().into())
    }

    /// Takes a rejection as its call would, so that the same call can be asked for anew. It spends no approval.
    /// One that was granted elsewhere meanwhile is ended unused. `None` if it is pending, or its call has had its answer.
    pub async fn take_rejection(&self, id: ApprovalId) -> Result<Option<Stop>, LogError> {
        for _ in 0..ATTEMPTS {
            let mut book = self.current().await?;
            let is_untold = |record: &&Record| {
                matches!(record.approval.status, Status::Rejected | Status::Approved)
                    && record.fingerprint.is_some()
            };
            let Some(mut record) = book.records.get(&id).filter(is_untold).cloned() else { return Ok(None) };
            if record.approval.status == Status::Approved {
                record.approval.status = Status::Expired;
            }
            if book.append(Record { fingerprint: None, ..record }, None).await? {
                return Ok(Some(rejected(id)));
            }
        }
        Err(contended())
    }
}

fn request(call: &Candidate, terms: ApprovalTerms) -> Approval {
    let (requested_at, definition) = (now(), call.permit.definition());
    Approval {
        id: ApprovalId::generate(),
        status: Status::Pending,
        caller: call.actor,
        server: call.permit.server().name.clone(),
        tool: definition.name.clone(),
        definition: definition.digest,
        second_person: terms.second_person,
        requested_at,
        expires_at: requested_at + Duration::from_secs(terms.seconds.into()),
        decided_by: None,
    }
}

fn required(call: &Candidate, approval: &Approval) -> Stop {
    let who = if approval.second_person { "An admin other than the user" } else { "The user" };
    let message = format!(
        "Nothing was sent. {who} must approve this call at {} by {}. Give the user that link. \
        Once it is approved, repeat the call with exactly the same arguments.",
        link(&call.gateway.public_url, approval.id),
        approval.expires_at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
    );
    let stop = Stop::new(Denial::ApprovalRequired, "approval_required", message);
    Stop { approval: Some(approval.id), refusal: stop.refusal.awaiting(approval.id).into(), ..stop }
}

fn rejected(id: ApprovalId) -> Stop {
    let message = "A person rejected this call. Nothing was sent. Do not repeat it unless the user asks.";
    Stop { approval: Some(id), ..Stop::new(Denial::ApprovalRejected, "approval_rejected", message.into()) }
}

fn too_many() -> Stop {
    let message = format!(
        "This action needs approval, and {MAX_PENDING_PER_MEMBER} of the user's calls are waiting for one already. \
        Nothing was sent. Try again once one is decided or has expired."
    );
    Stop::new(Denial::TooManyApprovals, "rate_limited", message)
}
