//! The activity stream: calls, without their arguments or results.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Actor, ApprovalId, CorrelationId, Digest, NodeId, ProjectName, RequestId, Revision, RuleName, ServerName,
    Timestamp, ToolName,
    models::{ModelDenied, ModelFinished, ModelStarted},
    payload::payload,
};

payload! {
    /// The caller is the actor of every event but `call.finished` and `approval.decided`.
    ActivityEvent in Activity {
        "call.started" => CallStarted,
        "call.finished" => CallFinished,
        "call.denied" => CallDenied,
        "read.started" => ReadStarted,
        "read.denied" => ReadDenied,
        "approval.decided" => ApprovalDecided,
        "model.started" => ModelStarted,
        "model.finished" => ModelFinished,
        "model.denied" => ModelDenied,
    }
}

/// A call passed every check. It is sent only once this is stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallStarted {
    pub request_id: RequestId,
    /// The gateway that sends it, if several share the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeId>,
    pub server: ServerName,
    pub tool: ToolName,
    /// The definition that the arguments were checked against.
    pub definition: Digest,
    /// The rules that the call was decided on.
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
    /// The call that asked for the input which this one carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<RequestId>,
    /// The rules on calls that applied, all of which it satisfied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleName>,
    /// The approval that it used up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
}

/// A read of a resource or a prompt passed every check. Which one it was is the caller's text, and is left out.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReadStarted {
    pub request_id: RequestId,
    /// The gateway that sends it, if several share the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeId>,
    pub kind: ReadKind,
    pub server: ServerName,
    /// The rules that the read was decided on.
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
    /// The read that asked for the input which this one carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<RequestId>,
}

/// The gateway refused a read. The server is named only if the catalog knows it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReadDenied {
    pub request_id: RequestId,
    pub kind: ReadKind,
    pub reason: Denial,
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReadKind {
    Resource,
    Prompt,
}

/// What became of a started call or read. One whose cause is `abandoned` yields to any other.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallFinished {
    pub request_id: RequestId,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Absent for an abandoned call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
}

/// The gateway refused a call. The server and tool are named only if the catalog knows them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallDenied {
    pub request_id: RequestId,
    pub reason: Denial,
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<ToolName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<CorrelationId>,
    /// The rate limit or argument rule that refused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<RuleName>,
    /// The approval that it waits for, or that was rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
}

/// The actor approved or rejected a call. Like `call.started`, it is stored before it takes effect.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ApprovalDecided {
    pub approval: ApprovalId,
    pub granted: bool,
    pub caller: Actor,
    pub server: ServerName,
    pub tool: ToolName,
    pub definition: Digest,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// The rules that gave the actor the right to decide.
    pub revision: Revision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// The upstream said that the action failed.
    Error,
    /// The action provably did not run.
    NotSent,
    /// The action may have run.
    Unknown,
}

/// Why a call brought no good result. It stands in for the upstream's own words, which are never recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// The result had `isError`.
    ToolError,
    /// The upstream answered with a JSON-RPC error.
    RpcError,
    /// A model provider answered with an error.
    ProviderError,
    LogUnavailable,
    Unreachable,
    CredentialRefused,
    SessionRefused,
    /// The upstream turned the HTTP request away before reading it as a call.
    RequestRefused,
    ConnectionLost,
    TimedOut,
    /// The upstream's answer was not an MCP reply.
    BadReply,
    ResultTooLarge,
    /// The caller cancelled the call.
    Cancelled,
    /// The upstream asked for input. The outcome is `ok`, and the answer makes a call of its own.
    InputRequired,
    /// The gateway stopped while the call was open.
    Abandoned,
}

/// The true reason for a refusal. The agent is told less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Denial {
    TokenRevoked,
    TokenExpired,
    WrongTokenKind,
    MemberDisabled,
    PermissionMissing,
    UnknownAction,
    NoProjectAccess,
    /// The server is personal, and the member has no working account there.
    AccountMissing,
    ActionNotAllowed,
    /// The upstream changed a pinned definition, and no admin has accepted the change.
    DefinitionHeld,
    NotSelected,
    SelectionExpired,
    /// The definition, the connection or the allow-list changed after the search.
    SelectionChanged,
    InvalidArguments,
    /// An answer came with a state that was altered, has expired, or belongs to another call.
    InvalidContinuation,
    RateLimited,
    /// An argument rule gave `false`.
    RuleViolated,
    /// An argument rule gave no verdict.
    RuleFailed,
    ApprovalRequired,
    ApprovalRejected,
    /// The member has as many pending approvals as one may.
    TooManyApprovals,
    DuplicateCall,
    UnknownModel,
    ModelNotAllowed,
    /// The key's budget is in money, and the model has no prices.
    ModelUnpriced,
    BudgetExceeded,
    /// Requests in flight hold what is left of the budget.
    BudgetReserved,
}
