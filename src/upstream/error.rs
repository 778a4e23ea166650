//! What went wrong, in our own words, and whether the action may have run.

use std::{fmt, process::ExitStatus, time::Duration};

use serde_json::value::RawValue;
use toolgate_events::activity::{Cause, Outcome};

/// Both `Display` and `Debug` are safe to log: they hold no part of the URL and no text from the upstream.
#[derive(Clone, thiserror::Error)]
#[error("{fault}")]
pub struct UpstreamError {
    pub(super) fault: Fault,
    outcome: Outcome,
    rpc_error: Option<Box<RawValue>>,
    pub(super) challenge: Option<Box<str>>,
}

impl UpstreamError {
    /// `NotSent`, `Error` or `Unknown`.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    pub fn cause(&self) -> Cause {
        self.fault.verdict().1
    }

    /// A 401 means that the credential is no good. A 403 means only that it does not cover this request.
    pub fn is_unauthorized(&self) -> bool {
        matches!(self.fault, Fault::CredentialRefused(401))
    }

    /// The `WWW-Authenticate` header of a 403, which may name the scope that the credential lacks.
    pub fn challenge(&self) -> Option<&str> {
        self.challenge.as_deref()
    }

    /// The upstream's JSON-RPC error object, for the caller's eyes only.
    pub fn rpc_error(&self) -> Option<&RawValue> {
        self.rpc_error.as_deref()
    }

    pub(super) fn with_rpc_error(self, error: &RawValue) -> Self {
        Self { rpc_error: Some(error.to_owned()), ..self }
    }

    /// For a failure on the way to a call, before the call itself left.
    pub(super) fn before_sending(self) -> Self {
        Self { outcome: Outcome::NotSent, ..self }
    }
}

impl From<Fault> for UpstreamError {
    fn from(fault: Fault) -> Self {
        Self { outcome: fault.verdict().0, fault, rpc_error: None, challenge: None }
    }
}

impl fmt::Debug for UpstreamError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.outcome, self.fault)
    }
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Unreachable(&'static str),
    #[error("the server's address is link-local, which the gateway never dials")]
    LinkLocal,
    #[error("the gateway has closed its session with the server")]
    Closed,
    #[error("the server refused the credential (HTTP {0})")]
    CredentialRefused(u16),
    #[error("the server no longer knows the session; a new one is being opened")]
    SessionForgotten,
    #[error("the server answered HTTP {0}; check that the URL is its MCP endpoint")]
    WrongEndpoint(u16),
    #[error("the server turned the request away (HTTP {0})")]
    TurnedAway(u16),
    #[error(
        "the server redirects (HTTP {0}), which the gateway does not follow; set the URL to the final address"
    )]
    Redirected(u16),
    #[error("the server answered HTTP {0}")]
    Status(u16),
    #[error("the server answered with JSON-RPC error {0}")]
    Rpc(i64),
    #[error("the connection was lost before the reply was complete")]
    ConnectionLost,
    #[error("the command ended ({0}); run it by hand to see what it writes to standard error")]
    Exited(ExitStatus),
    #[error("the server's event stream names an endpoint on another origin, where the gateway sends nothing")]
    ForeignEndpoint,
    #[error("{0}")]
    Unsendable(&'static str),
    #[error("the caller cancelled the request")]
    Cancelled,
    #[error("the server did not answer within {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("{0}")]
    BadReply(&'static str),
    #[error("the reply is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the server lists more than the limit of {0} tools")]
    TooManyTools(usize),
    #[error("the limit of {0} subscribed resources at this server is reached")]
    TooManySubscriptions(usize),
}

impl Fault {
    /// Whether a request in another era's form would fare no better.
    pub fn bars_every_era(self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::LinkLocal | Self::CredentialRefused(_) | Self::TurnedAway(429)
        )
    }

    fn verdict(self) -> (Outcome, Cause) {
        use Outcome::{Error, NotSent, Unknown};
        match self {
            Self::Unreachable(_) | Self::LinkLocal | Self::ForeignEndpoint | Self::Closed => {
                (NotSent, Cause::Unreachable)
            }
            Self::CredentialRefused(_) => (NotSent, Cause::CredentialRefused),
            Self::SessionForgotten => (NotSent, Cause::SessionRefused),
            Self::WrongEndpoint(_)
            | Self::TurnedAway(_)
            | Self::Unsendable(_)
            | Self::TooManySubscriptions(_)
            | Self::Redirected(301 | 307 | 308) => (NotSent, Cause::RequestRefused),
            Self::Rpc(_) => (Error, Cause::RpcError),
            Self::ConnectionLost | Self::Exited(_) => (Unknown, Cause::ConnectionLost),
            Self::Cancelled => (Unknown, Cause::Cancelled),
            Self::TimedOut(_) => (Unknown, Cause::TimedOut),
            // A 302 or 303 is also how some servers answer a POST that they have carried out.
            Self::Redirected(_) | Self::Status(_) | Self::BadReply(_) => (Unknown, Cause::BadReply),
            Self::TooLarge(_) | Self::TooManyTools(_) => (Unknown, Cause::ResultTooLarge),
        }
    }
}
