//! Makes a recorded decision again. Verification and what-if learn of each kind of activity event only here.

use toolgate_events::{
    ActivityEvent, Actor, Digest, Event, ModelName, ProjectName, ProviderName, RequestId, Revision,
    ServerName, ToolName,
    activity::{Denial, ReadKind},
};
use toolgate_projections::{ControlView, authorize, authorize_model, authorize_read};

pub struct Decision<'a> {
    pub request_id: RequestId,
    /// The rules that it was made on.
    pub revision: Revision,
    event: &'a Event<ActivityEvent>,
    request: Request<'a>,
    verdict: Result<Terms<'a>, Denial>,
}

/// A name is absent if the catalog did not know it.
enum Request<'a> {
    Call(Option<&'a ServerName>, Option<&'a ToolName>),
    Read(Option<&'a ServerName>, ReadKind),
    Model(Option<&'a ModelName>),
}

/// What a request passed with.
#[derive(Default, PartialEq)]
struct Terms<'a> {
    project: Option<&'a ProjectName>,
    definition: Option<Digest>,
    provider: Option<&'a ProviderName>,
}

impl<'a> Decision<'a> {
    /// `None` for an event that records no decision.
    pub fn of(event: &'a Event<ActivityEvent>) -> Option<Self> {
        let (request_id, revision, request, verdict) = match &event.data {
            ActivityEvent::CallStarted(call) => {
                let terms = Terms {
                    project: call.project.as_ref(),
                    definition: Some(call.definition),
                    provider: None,
                };
                (
                    call.request_id,
                    call.revision,
                    Request::Call(Some(&call.server), Some(&call.tool)),
                    Ok(terms),
                )
            }
            ActivityEvent::CallDenied(call) => {
                let request = Request::Call(call.server.as_ref(), call.tool.as_ref());
                (call.request_id, call.revision, request, Err(call.reason))
            }
            ActivityEvent::ReadStarted(read) => {
                let terms = Terms { project: read.project.as_ref(), ..Terms::default() };
                (read.request_id, read.revision, Request::Read(Some(&read.server), read.kind), Ok(terms))
            }
            ActivityEvent::ReadDenied(read) => (
                read.request_id,
                read.revision,
                Request::Read(read.server.as_ref(), read.kind),
                Err(read.reason),
            ),
            ActivityEvent::ModelStarted(asked) => {
                let terms = Terms {
                    project: asked.project.as_ref(),
                    provider: Some(&asked.provider),
                    definition: None,
                };
                (asked.request_id, asked.revision, Request::Model(Some(&asked.model)), Ok(terms))
            }
            ActivityEvent::ModelDenied(asked) => {
                (asked.request_id, asked.revision, Request::Model(asked.model.as_ref()), Err(asked.reason))
            }
            ActivityEvent::CallFinished(_)
            | ActivityEvent::ModelFinished(_)
            | ActivityEvent::ApprovalDecided(_) => return None,
        };
        Some(Self { request_id, revision, event, request, verdict })
    }

    pub fn passed(&self) -> bool {
        self.verdict.is_ok()
    }

    pub fn server(&self) -> Option<&ServerName> {
        match self.request {
            Request::Call(server, _) | Request::Read(server, _) => server,
            Request::Model(_) => None,
        }
    }

    /// What was asked for: `server.tool`, a model, or else the server and what was read from it.
    pub fn action(&self) -> String {
        match self.request {
            Request::Call(Some(server), Some(tool)) => [&**server, &**tool].join("."),
            Request::Read(Some(server), ReadKind::Resource) => format!("{server} (a resource)"),
            Request::Read(Some(server), ReadKind::Prompt) => format!("{server} (a prompt)"),
            Request::Model(Some(model)) => format!("{model} (a model)"),
            Request::Call(..) | Request::Read(None, _) | Request::Model(None) => String::new(),
        }
    }

    /// Whether the same request, at the same time, passes the rules in `view`.
    pub fn under(&self, view: &ControlView) -> Result<(), Denial> {
        self.decide(view).map(drop)
    }

    /// How the record differs from what the rules of its own revision decide.
    pub fn discrepancy(&self, view: &ControlView) -> Option<String> {
        let holder = |actor: Actor| view.tokens.get(&actor.token).map(|token| token.actor());
        if self.event.actor.and_then(holder) != self.event.actor {
            return Some("its token is not its member's".into());
        }
        match (&self.verdict, self.decide(view)) {
            (Ok(_), Err(reason)) => Some(format!("it passed, and the rules say {}", <&str>::from(reason))),
            (Ok(recorded), Ok(due)) if *recorded != due => {
                Some("it passed with another definition, provider or project than the rules give".into())
            }
            (&Err(reason), Ok(_)) if follows_from_the_rules(reason) => {
                Some(format!("it was denied as {}, and the rules allow it", <&str>::from(reason)))
            }
            _ => None,
        }
    }

    fn decide<'v>(&self, view: &'v ControlView) -> Result<Terms<'v>, Denial> {
        let (token, time) = (self.event.actor.ok_or(Denial::TokenRevoked)?.token, self.event.time);
        Ok(match self.request {
            Request::Call(..) => {
                let permit = authorize(view, token, &self.action(), time)?;
                Terms {
                    project: permit.project(),
                    definition: Some(permit.definition().digest),
                    provider: None,
                }
            }
            Request::Model(model) => {
                let permit = authorize_model(view, token, model.ok_or(Denial::UnknownModel)?, time)?;
                Terms { project: permit.project, provider: Some(&permit.provider.name), definition: None }
            }
            Request::Read(server, kind) => {
                let permit = authorize_read(view, token, server.ok_or(Denial::UnknownAction)?, kind, time)?;
                Terms { project: permit.reach().project(), ..Terms::default() }
            }
        })
    }
}

/// The other reasons may lie in a conversation, in the arguments or at a provider.
fn follows_from_the_rules(reason: Denial) -> bool {
    use Denial::*;
    matches!(
        reason,
        TokenRevoked
            | TokenExpired
            | MemberDisabled
            | PermissionMissing
            | NoProjectAccess
            | ActionNotAllowed
            | DefinitionHeld
            | ModelNotAllowed
            | ModelUnpriced
    )
}
