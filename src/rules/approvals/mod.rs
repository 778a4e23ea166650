//! Approvals, as people see and decide them.

mod book;
mod call;
pub mod page;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};
use toolgate_events::{
    Actor, ApprovalId, Digest, Event, MemberId, ServerName, Timestamp, ToolName, activity::ApprovalDecided,
    control::Permission, now,
};
use toolgate_projections::{Caller, ControlView};
use utoipa::ToSchema;
use uuid::Uuid;

use self::book::{Book, Record};
use super::{ATTEMPTS, contended, take_turn};
use crate::{
    http::Problem,
    log::{Claims, Log, LogError},
};

pub struct Approvals {
    log: Log,
    book: Mutex<Book>,
    /// The right to record a decision. `None` with a private server.
    deciders: Option<Claims>,
}

/// How long a node has to itself to record a decision.
const DECIDING: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: ApprovalId,
    pub status: Status,
    #[serde(flatten)]
    pub caller: Actor,
    pub server: ServerName,
    pub tool: ToolName,
    pub definition: Digest,
    /// Whether it takes an admin who is not the caller.
    pub second_person: bool,
    #[schema(value_type = String, format = DateTime)]
    pub requested_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    pub decided_by: Option<MemberId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ApprovalStatus)]
pub enum Status {
    Pending,
    Approved,
    Rejected,
    Used,
    /// Its time ran out, or its token or server went.
    Expired,
}

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("there is no such approval")]
    NotFound,
    #[error("this call needs the approval of an admin other than its caller")]
    OwnCall,
    #[error("this approval is {0} already")]
    Settled(String),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Approvals {
    pub(super) async fn open(log: Log) -> Result<Self, LogError> {
        let mut deciders = None;
        if log.fleet().is_shared() {
            deciders = Some(log.claims("TOOLGATE_DECISIONS", "toolgate.decisions.", DECIDING).await?);
        }
        Ok(Self { book: Book::open(&log).await?.into(), log, deciders })
    }

    /// Those that `person` may see, newest first.
    pub async fn list(&self, person: Actor) -> Result<Vec<Approval>, LogError> {
        let (book, view) = (self.current().await?, self.log.control().view());
        Ok(book.records.values().rev().filter_map(|record| record.approval.seen_by(person, &view)).collect())
    }

    /// With the arguments as JSON text, while it is pending.
    pub async fn show(
        &self,
        person: Actor,
        id: ApprovalId,
    ) -> Result<(Approval, Option<String>), ApprovalError> {
        let book = self.current().await?;
        let approval = find(&book, &self.log.control().view(), person, id)?.approval;
        let arguments = if approval.status == Status::Pending { book.arguments(id).await? } else { None };
        Ok((approval, arguments.as_deref().map(legible)))
    }

    /// The decision is in the activity stream before it takes effect, and so before any call that uses it.
    pub async fn decide(
        &self,
        person: Actor,
        id: ApprovalId,
        granted: bool,
    ) -> Result<Approval, ApprovalError> {
        let mut recorded = false;
        for _ in 0..ATTEMPTS {
            let (mut book, view) = (self.current().await?, self.log.control().view());
            let mut record = find(&book, &view, person, id)?;
            let Approval { status, caller, server, tool, definition, expires_at, .. } =
                record.approval.clone();
            if status != Status::Pending {
                return Err(ApprovalError::Settled(status.to_string()));
            }
            if granted && !record.approval.can_be_granted_by(person) {
                return Err(ApprovalError::OwnCall);
            }
            if !recorded {
                // Otherwise two nodes could record opposite decisions, of which only one takes effect.
                if let Some(deciders) = &self.deciders
                    && deciders.claim(&id.to_string(), Uuid::new_v4()).await?.is_some()
                {
                    drop(book);
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
                let revision = view.revision;
                let decided = ApprovalDecided {
                    approval: id,
                    granted,
                    caller,
                    server,
                    tool,
                    definition,
                    expires_at,
                    revision,
                };
                self.log.append_durably(&Event::new(Some(person), decided)).await?;
                recorded = true;
            }
            record.approval.status = if granted { Status::Approved } else { Status::Rejected };
            record.approval.decided_by = Some(person.member);
            if book.append(record.clone(), None).await? {
                return Ok(record.approval);
            }
        }
        Err(contended().into())
    }

    /// Destroys the arguments that nobody can approve any more. A lone gateway asks NATS nothing unless there are some.
    pub(super) async fn expire(&self) -> Result<(), LogError> {
        // By rules that are out of date, a new token's approval would seem to have lapsed.
        self.log.fleet().check()?;
        let (mut book, view) = (take_turn(&self.book).await?, self.log.control().view());
        let minds_others = self.deciders.is_some() && self.log.fleet().is_on_duty();
        let is_due =
            |record: &&Record| record.approval.status == Status::Pending && record.approval.has_lapsed(&view);
        book.forget_old();
        if minds_others || book.is_behind() || book.records.values().any(|record| is_due(&record)) {
            book.catch_up().await?;
            // The view is read again, as it may not know the token of an approval that was just read.
            while view.revision == self.log.control().view().revision
                && let Some(mut record) = book.records.values().find(is_due).cloned()
            {
                record.approval.status = Status::Expired;
                if !book.append(record, None).await? {
                    break;
                }
            }
        }
        book.erase_released().await
    }

    async fn current(&self) -> Result<MutexGuard<'_, Book>, LogError> {
        let mut book = take_turn(&self.book).await?;
        book.catch_up().await?;
        Ok(book)
    }
}

impl Approval {
    pub fn can_be_granted_by(&self, person: Actor) -> bool {
        !self.second_person || person.member != self.caller.member
    }

    /// As it stands now, if `person` is its caller's member or an admin.
    fn seen_by(&self, person: Actor, view: &ControlView) -> Option<Self> {
        let member = Caller::in_person(view, person.token, now())?.member;
        let lapsed = matches!(self.status, Status::Pending | Status::Approved) && self.has_lapsed(view);
        (member.id == self.caller.member || member.has(Permission::Admin))
            .then(|| Self { status: if lapsed { Status::Expired } else { self.status }, ..self.clone() })
    }

    fn has_lapsed(&self, view: &ControlView) -> bool {
        self.expires_at <= now()
            || view.tokens.get(&self.caller.token).is_none_or(|token| token.revoked)
            || !view.servers.contains_key(&self.server)
    }
}

pub fn link(public_url: &str, id: ApprovalId) -> String {
    format!("{public_url}/approvals/{id}")
}

fn find(book: &Book, view: &ControlView, person: Actor, id: ApprovalId) -> Result<Record, ApprovalError> {
    let record = book.records.get(&id).ok_or(ApprovalError::NotFound)?;
    let approval = record.approval.seen_by(person, view).ok_or(ApprovalError::NotFound)?;
    Ok(Record { approval, fingerprint: record.fingerprint })
}

/// The same JSON, with escapes for the characters that are invisible or reorder the text around them.
pub fn legible(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\x7f' && (character.is_ascii() || character.escape_debug().len() == 1) {
            text.push(character);
        } else {
            text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        use axum::http::StatusCode;
        match error {
            ApprovalError::NotFound => Self::not_found("approval"),
            ApprovalError::OwnCall => Self::new(StatusCode::FORBIDDEN, "forbidden", error),
            ApprovalError::Settled(_) => Self::new(StatusCode::CONFLICT, "already_settled", error),
            ApprovalError::Log(error) => error.into(),
        }
    }
}
